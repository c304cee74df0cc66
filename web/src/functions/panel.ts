// The functions of whatever the flame graph shows: a bottom-up list, and beside it the selected
// function's callers and callees, source and disassembly.

import "./functions.css";
import type { WeightedTree } from "../common/call_tree";
import { button, element, setText } from "../common/dom";
import { formatShare, formatWeight } from "../common/format";
import { bindKeys } from "../common/keys";
import { Tabs } from "../tables/tabs";
import { BottomUp } from "./bottom_up";
import { callLists } from "./calls";
import type { CodeSource } from "./code_source";
import { Listing, type ListingKind, sentence } from "./listing";
import { FunctionSums } from "./sums";

export const DETAILS = ["calls", "source", "disassembly"] as const;
export type Details = (typeof DETAILS)[number];

export interface FunctionOptions {
  code: CodeSource;
  /** The reader chose a function, as an index into the tree's frames. */
  onSelect?(frame: number): void;
  onDetails?(details: Details): void;
}

const TABS: [Details, string][] = [
  ["calls", "Callers and callees"],
  ["source", "Source"],
  ["disassembly", "Disassembly"],
];

export class FunctionPanel {
  private readonly caption = element("span", "muted");
  private readonly name = element("h3", "function-name");
  private readonly figures = element("p", "muted function-figures");
  private readonly content = element("div", "function-content");
  private readonly details = element("div", "function-details");
  private readonly list: BottomUp;
  private readonly tabs: Tabs<Details>;
  private sums?: FunctionSums;
  private chosen: number | null = null;
  private listing?: Listing;
  /** Names the listing that is shown or on its way, which other weights leave as it is. */
  private listed = "";

  constructor(
    private readonly host: HTMLElement,
    private readonly options: FunctionOptions,
  ) {
    const listHost = element("div", "scroller function-list");
    this.list = new BottomUp(listHost, (frame) => this.choose(frame));
    this.tabs = new Tabs("Details of the function", TABS, (details) => {
      this.draw();
      options.onDetails?.(details);
    });
    this.name.tabIndex = -1;
    this.content.setAttribute("role", "tabpanel");
    this.details.append(this.name, this.figures, this.tabs.element, this.content);
    host.replaceChildren(
      element("div", "toolbar", element("h2", "", "Functions"), this.caption),
      element("div", "function-panes", listHost, this.details),
    );
    bindKeys(host, "In the list of functions", [
      { keys: { H: () => this.listing?.visitNext() }, does: "Go to the code's next hottest line" },
    ]);
  }

  show(weights: WeightedTree, caption = "", search = ""): void {
    if (this.sums && weights.tree !== this.sums.tree) this.listed = "";
    this.sums = new FunctionSums(weights);
    setText(this.caption, caption);
    this.list.show(this.sums, weights.tree.search(search));
    this.draw();
  }

  /** With null, the details are those of the list's first function. */
  select(frame: number | null, details = this.tabs.selected): void {
    if (frame === this.chosen && details === this.tabs.selected) return;
    this.chosen = frame;
    this.tabs.select(details);
    this.draw();
  }

  /** Scrolls the panel into sight, and lets keys go on from the selected function. */
  reveal(): void {
    this.host.scrollIntoView();
    this.name.focus({ preventScroll: true });
  }

  private choose(frame: number): void {
    this.select(frame);
    this.options.onSelect?.(frame);
  }

  private draw(): void {
    const { sums } = this;
    const frame = this.chosen ?? this.list.first;
    this.details.hidden = !sums || frame === undefined;
    if (!sums || frame === undefined) return;
    this.list.select(frame);
    const { name, place, fullName } = sums.tree.frames[frame];
    const { self, total } = sums.cost(frame);
    const amount = (part: number) =>
      `${formatWeight(part, sums.unit)} (${formatShare(part, sums.whole)})`;
    const cost = total ? `Self ${amount(self)} · Total ${amount(total)}` : "Not in this view";
    setText(this.name, name);
    this.name.title = fullName;
    setText(this.figures, place ? `${cost} · ${place}` : cost);
    const details = this.tabs.selected;
    if (details === "calls") this.drawCalls(sums, frame);
    else if (this.listed !== `${details} ${frame}`) void this.drawCode(sums, frame, details);
  }

  private drawCalls(sums: FunctionSums, frame: number): void {
    const follow = (other: number) => {
      this.choose(other);
      this.name.focus({ preventScroll: true }); // the row that had the focus is gone
    };
    [this.listed, this.listing] = ["", undefined];
    const hadFocus = this.content.contains(document.activeElement);
    this.content.replaceChildren(...callLists(sums, frame, follow));
    if (hadFocus) this.name.focus({ preventScroll: true });
  }

  private async drawCode(sums: FunctionSums, frame: number, kind: ListingKind): Promise<void> {
    const wanted = `${kind} ${frame}`;
    [this.listed, this.listing] = [wanted, undefined];
    const message = (...children: (Node | string)[]) =>
      this.content.replaceChildren(element("div", "scroller reason", ...children));
    message(element("p", "muted note", "Reading the binary…"));
    const answer = await this.options.code(sums.tree.frames[frame]);
    if (this.listed !== wanted) return;
    if ("reason" in answer) {
      const retry = button("Try again", () => void this.drawCode(sums, frame, kind));
      message(sentence(answer.reason, "muted note"), answer.canRetry ? retry : "");
    } else this.listing = new Listing(this.content, answer, kind);
  }
}
