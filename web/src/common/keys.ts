// Keys and their help, from one list, so that the help cannot promise what does not work.

import { button, element, labelled } from "./dom";

export interface Binding {
  /** An action for each `KeyboardEvent.key`. Letters are in capitals, and match either case. */
  keys?: Record<string, () => void>;
  /** The same with a pointer. */
  gesture?: string;
  does: string;
}

const KEY_NAMES: Record<string, string> = {
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
  " ": "Space",
};
const TAKES_TEXT = "input:not([type=checkbox], [type=radio]), textarea, select, dialog *";

const groups = new Set<{ title: string; bindings: Binding[] }>();

/** Listens on `target` and lists the bindings in the help, until `signal` aborts. */
export function bindKeys(
  target: HTMLElement,
  title: string,
  bindings: Binding[],
  signal?: AbortSignal,
): void {
  const group = { title, bindings };
  groups.add(group);
  signal?.addEventListener("abort", () => groups.delete(group));
  const actions = new Map(bindings.flatMap(({ keys = {} }) => Object.entries(keys)));
  const onKey = (event: KeyboardEvent) => {
    const action = actions.get(event.key.length === 1 ? event.key.toUpperCase() : event.key);
    const isShortcut = event.ctrlKey || event.metaKey || event.altKey;
    const isTyping = event.target !== target && (event.target as Element).matches(TAKES_TEXT);
    const pressesControl = event.key === "Enter" && (event.target as Element).matches("button, a");
    if (!action || isShortcut || isTyping || pressesControl || event.defaultPrevented) return;
    event.preventDefault();
    action();
  };
  target.addEventListener("keydown", onKey, { signal });
}

let isFocusingQuietly = false;

/** Moves the focus to where a link led, so that keys go on from there, and shows nothing of it. */
export function focusQuietly(target: HTMLElement): void {
  isFocusingQuietly = true;
  target.focus({ preventScroll: true });
  isFocusingQuietly = false;
}

export function onKeyboardFocus(target: HTMLElement, listener: () => void): void {
  target.addEventListener("focus", () => {
    if (!isFocusingQuietly && target.matches(":focus-visible")) listener();
  });
}

function describe({ keys = {}, gesture, does }: Binding): HTMLElement[] {
  const caps = Object.keys(keys).map((key) => element("kbd", "", KEY_NAMES[key] ?? key));
  const how = element("dt", "", ...caps, gesture ? `${caps.length ? ", " : ""}${gesture}` : "");
  return [how, element("dd", "", does)];
}

export function showKeyHelp(): void {
  const titles = new Set(Array.from(groups, ({ title }) => title));
  const lists = Array.from(titles, (title) => {
    const bindings = [...groups].flatMap((group) => (group.title === title ? group.bindings : []));
    const list = element("dl", "", ...bindings.flatMap(describe));
    return element("div", "", element("h3", "", title), list);
  });
  const dialog = labelled(element("dialog", "key-help"), "Keys and gestures");
  dialog.append(
    element("h2", "", "Keys and gestures"),
    element("div", "groups", ...lists),
    button("Close", () => dialog.close()),
  );
  dialog.addEventListener("close", () => dialog.remove());
  document.body.appendChild(dialog).showModal();
}

/** A button that opens the help. The key `?` then does too. */
export function keyHelpButton(): HTMLButtonElement {
  bindKeys(document.body, "Anywhere", [{ keys: { "?": showKeyHelp }, does: "Show this help" }]);
  const control = labelled(button("?", showKeyHelp), "Keys and gestures");
  control.title = "Keys and gestures";
  return control;
}
