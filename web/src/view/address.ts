// What the reader is looking at, as named parts of the URL's fragment. The fragment is the only
// copy, so a reload, Back, a shared link and a plain `<a href="#...">` all show the same.

import { formatFragment, parseFragment } from "./fragment";

const WRITE_INTERVAL_MS = 150; // browsers refuse to change the address much more often

/** Something on the page that a link can scroll to. */
export interface Place {
  name: string;
  reveal(): void;
}

/** Of a link's parts, the most specific one decides where the page scrolls. */
export const Specificity = { filter: 1, setting: 2, moment: 3, target: 4 } as const;

export interface Part {
  place?: Place;
  specificity?: number;
  /** What is wrong with a link's text, if anything. It may `get` parts defined before it. */
  check?(text: string): string | undefined;
}

export type Changes = Record<string, string | null>;

export function oneOf(...allowed: string[]): (text: string) => string | undefined {
  return (text) => (allowed.includes(text) ? undefined : `use ${allowed.join(" or ")}`);
}

export class Address {
  /** What was wrong with the last link. Those parts were left out. */
  problems: string[] = [];
  /** Grows with every change, for what is computed from the parts. */
  version = 0;
  private readonly parts = new Map<string, Part>();
  private readonly listeners: (() => void)[] = [];
  private values = new Map<string, string>();
  private lastGesture?: string;
  private pendingWrite?: "push" | "replace";
  private timer = 0;
  private readHash?: string;

  define(name: string, part: Part): void {
    this.parts.set(name, part);
  }

  get(name: string): string | null {
    return this.values.get(name) ?? null;
  }

  onChange(listener: () => void): void {
    this.listeners.push(listener);
  }

  /**
   * Null or "" removes a part. Each call is a step for Back, except that successive calls with
   * the same `gesture`, such as those of one drag, make one step.
   */
  set(changes: Changes, gesture?: string): void {
    const changed = Object.keys(changes).filter(
      (name) => (changes[name] || null) !== this.get(name),
    );
    if (!changed.length) return;
    const isNewStep = !gesture || gesture !== this.lastGesture;
    if (isNewStep) this.flush();
    for (const name of changed) this.put(name, changes[name]);
    this.notePlaceOf(changed);
    this.problems = [];
    if (isNewStep) this.pendingWrite = "push";
    this.pendingWrite ??= "replace";
    this.lastGesture = gesture;
    if (gesture) this.writeSoon();
    else this.flush();
    this.announce();
  }

  /** Call it before scrolling to another part of the page, so that Back returns from there. */
  addStep(): void {
    this.flush();
    this.lastGesture = undefined;
    this.write(location.hash, "push");
  }

  /** Call it once, when every part is defined. */
  start(): void {
    const places = new Set([...this.parts.values()].flatMap(({ place }) => place?.name ?? []));
    if (places.size) this.define("at", { check: oneOf(...places) });
    addEventListener("popstate", () => this.read());
    addEventListener("hashchange", () => location.hash === this.readHash || this.read());
    document.addEventListener("click", (event) => this.followLink(event));
    this.read();
  }

  private put(name: string, value: string | null | undefined): void {
    if (value) this.values.set(name, value);
    else this.values.delete(name);
    this.version++;
  }

  private announce(): void {
    for (const listener of this.listeners) listener();
  }

  private mostSpecific(names: Iterable<string>): Part | undefined {
    const given = [...names].filter((name) => this.values.has(name));
    const parts = given.map((name) => this.parts.get(name) ?? {}).filter(({ place }) => place);
    return parts.sort((a, b) => (b.specificity ?? 0) - (a.specificity ?? 0))[0];
  }

  /** Adds `at=` where the parts alone would lead elsewhere than to what was last chosen. */
  private notePlaceOf(changed: string[]): void {
    const { place, specificity = 0 } = this.mostSpecific(changed) ?? {};
    const wanted = specificity >= Specificity.moment ? place?.name : this.get("at");
    const usual = this.mostSpecific(this.values.keys())?.place?.name;
    this.put("at", usual && wanted !== usual ? wanted : null);
  }

  private place(): Place | undefined {
    const named = [...this.parts.values()].find(({ place }) => place?.name === this.get("at"));
    return (named ?? this.mostSpecific(this.values.keys()))?.place;
  }

  private writeSoon(): void {
    this.timer ||= window.setTimeout(() => {
      this.timer = 0;
      this.flush();
    }, WRITE_INTERVAL_MS);
  }

  private flush(): void {
    if (!this.pendingWrite) return;
    const names = [...this.parts.keys()].filter((name) => this.values.has(name));
    const hash = `#${formatFragment(names.map((name) => [name, this.get(name) ?? ""]))}`;
    try {
      this.write(hash, this.pendingWrite);
      this.pendingWrite = undefined;
    } catch (error) {
      if (!(error instanceof DOMException)) throw error;
      this.writeSoon();
    }
  }

  private write(hash: string, how: "push" | "replace"): void {
    const url = Object.assign(new URL(location.href), { hash });
    if (how === "push") {
      history.replaceState({ scrollY }, "");
      history.pushState(null, "", url);
    } else {
      history.replaceState(null, "", url);
    }
    this.readHash = location.hash;
    this.chooseWhoScrolls();
  }

  private chooseWhoScrolls(): void {
    history.scrollRestoration = this.place() ? "manual" : "auto";
  }

  /** The browser alone would ignore a link to the present view, and lose the view for a section. */
  private followLink(event: MouseEvent): void {
    const hash = (event.target as Element).closest?.("a[href^='#']")?.getAttribute("href");
    const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
    if (!hash || opensElsewhere || event.defaultPrevented) return;
    event.preventDefault();
    const section = document.getElementById(hash.slice(1));
    if (section) {
      this.addStep();
      section.scrollIntoView();
      section.querySelector<HTMLElement>("[tabindex]")?.focus({ preventScroll: true });
      return;
    }
    this.flush();
    this.write(hash, "push");
    this.read();
  }

  private read(): void {
    this.pendingWrite = this.lastGesture = undefined;
    this.readHash = location.hash;
    const section = document.getElementById(location.hash.slice(1));
    const asked = parseFragment(section ? "" : location.hash);
    this.values = new Map();
    this.version++;
    this.problems = [];
    const reject = (name: string, text: string, problem: string) =>
      this.problems.push(`${text ? `${name}=${text}` : name}: ${problem}`);
    for (const [name, { check }] of this.parts) {
      const [text, ...more] = asked.flatMap(([key, value]) => (key === name && value) || []);
      const problem = text && check?.(text);
      if (problem) reject(name, text, problem);
      else this.put(name, text);
      for (const other of more) reject(name, other, `a link can have only one ${name}`);
    }
    for (const [name, text] of asked.filter(([key]) => !this.parts.has(key))) {
      const known = [...this.parts.keys()].join(", ") || "none";
      reject(name, text, `not a part of a link to this page (those are: ${known})`);
    }
    this.announce();
    this.chooseWhoScrolls();
    const leftAt: number | undefined = history.state?.scrollY;
    // After the panels have drawn, since their heights follow the view.
    requestAnimationFrame(() =>
      leftAt === undefined ? this.place()?.reveal() : scrollTo(0, leftAt),
    );
  }
}
