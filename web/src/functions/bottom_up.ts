// The list of functions. A row opens to its callers, and theirs, with the weight along each path.

import type { FrameSet } from "../common/call_tree";
import { button, element, labelled } from "../common/dom";
import { bindKeys } from "../common/keys";
import { weightCells } from "./figures";
import { type Branch, type Cost, type FunctionSums, heaviestFirst, type Measure } from "./sums";

const ROWS_AT_ONCE = 50; // each costs time whenever the view changes
const PAGE_ROWS = 12;
const DEEPEST_INDENT = 12;

interface Row {
  /** The frames from its top row down to it, which also name it under other weights. */
  key: string;
  cost: Cost;
  depth: number;
  hasCallers: boolean;
  element: HTMLTableRowElement;
}

export class BottomUp {
  private readonly body = element("tbody");
  private readonly table = labelled(element("table", "costs"), "Functions, bottom up");
  private readonly headers = { self: this.sortHeader("self"), total: this.sortHeader("total") };
  private readonly more = button("", () => this.showMore(), "more");
  private readonly empty = element("p", "muted empty");
  private readonly opened = new Set<string>();
  private sums?: FunctionSums;
  private matches: FrameSet | null = null;
  private measure: Measure = "self";
  private limit = ROWS_AT_ONCE;
  private rows: Row[] = [];
  private cursor = "";

  constructor(
    private readonly host: HTMLElement,
    private readonly onSelect: (frame: number) => void,
  ) {
    const { self, total } = this.headers;
    const header = element("tr", "", self, total, element("th", "", "Function, and its callers"));
    const widths = ["weight", "percent", "weight", "percent", ""].map((c) => element("col", c));
    this.table.append(element("colgroup", "", ...widths), element("thead", "", header), this.body);
    this.table.setAttribute("role", "treegrid");
    host.replaceChildren(this.table, this.more, this.empty);
    this.listenToKeys();
  }

  /** The first function of the list, if there is any. */
  get first(): number | undefined {
    return this.rows[0]?.cost.frame;
  }

  show(sums: FunctionSums, matches: FrameSet | null): void {
    if (sums.tree !== this.sums?.tree) this.opened.clear();
    this.sums = sums;
    this.matches = matches;
    this.draw();
  }

  /** Puts the cursor on a function's top row, unless it is on a row of that function already. */
  select(frame: number): void {
    if (this.current?.cost.frame === frame) return;
    this.cursor = String(frame);
    if (this.current) this.markCursor();
    else this.draw();
    this.scrollToCursor();
  }

  private get current(): Row | undefined {
    return this.rows.find(({ key }) => key === this.cursor);
  }

  private sortHeader(measure: Measure): HTMLTableCellElement {
    const sort = () => {
      this.measure = measure;
      this.draw();
    };
    const header = element("th", "number", button(measure === "self" ? "Self" : "Total", sort, ""));
    header.colSpan = 2;
    return header;
  }

  private showMore(): void {
    this.limit += 10 * ROWS_AT_ONCE;
    this.draw();
  }

  private draw(): void {
    const { sums, matches } = this;
    if (!sums) return;
    const hadFocus = this.body.contains(document.activeElement);
    const matching = sums.functions().filter(({ frame }) => !matches || matches[frame]);
    const selected = Number.parseInt(this.cursor, 10);
    const shown = heaviestFirst(matching, this.measure).filter(
      ({ frame }, place) => place < this.limit || frame === selected,
    );
    this.rows = [];
    for (const cost of shown) {
      const key = String(cost.frame);
      this.addRow(sums, key, this.opened.has(key) ? sums.branch(cost.frame) : cost, 0);
    }
    this.body.replaceChildren(...this.rows.map((row) => row.element));
    for (const [measure, header] of Object.entries(this.headers)) {
      header.setAttribute("aria-sort", measure === this.measure ? "descending" : "none");
    }
    this.more.hidden = shown.length === matching.length;
    this.more.textContent = `Show more of the ${matching.length.toLocaleString("en")} functions`;
    this.empty.hidden = shown.length > 0;
    this.empty.textContent = matches ? "The search finds none here." : "None ran in this view.";
    this.markCursor(hadFocus);
  }

  private addRow(sums: FunctionSums, key: string, cost: Cost | Branch, depth: number): void {
    const callers = "sites" in cost ? sums.callers(cost) : undefined;
    const hasCallers = callers ? callers.length > 0 : sums.hasCallers(cost.frame);
    const isOpen = hasCallers && this.opened.has(key);
    const { name, place, fullName } = sums.tree.frames[cost.frame];
    const twisty = element("span", hasCallers ? "twisty" : "twisty leaf");
    const label = element("td", "name", twisty, name, element("span", "place", place));
    label.title = `${fullName}\n${place}`;
    label.style.setProperty("--depth", String(Math.min(depth, DEEPEST_INDENT)));
    const figures = [cost.self, cost.total].flatMap((w) => weightCells(w, sums.whole, sums.unit));
    const row = { key, cost, depth, hasCallers, element: element("tr", "", ...figures, label) };
    row.element.setAttribute("aria-level", String(depth + 1));
    if (hasCallers) row.element.setAttribute("aria-expanded", String(isOpen));
    row.element.addEventListener("click", ({ target, detail }) => {
      if (target === twisty || detail === 2) this.toggle(row);
      else this.moveTo(row);
    });
    this.rows.push(row);
    for (const caller of isOpen && callers ? heaviestFirst(callers, this.measure) : []) {
      this.addRow(sums, `${key} ${caller.frame}`, caller, depth + 1);
    }
  }

  private toggle(row: Row): void {
    if (!this.opened.delete(row.key)) this.opened.add(row.key);
    this.moveTo(row);
    this.draw();
  }

  private moveTo(row: Row | undefined): void {
    if (!row) return;
    this.cursor = row.key;
    this.markCursor(true);
    row.element.scrollIntoView({ block: "nearest" });
    this.onSelect(row.cost.frame);
  }

  /** One row is in the page's tab order, and the arrow keys reach the others. */
  private markCursor(withFocus = false): void {
    const { current } = this;
    const stop = current ?? this.rows[0];
    for (const row of this.rows) {
      row.element.tabIndex = row === stop ? 0 : -1;
      row.element.setAttribute("aria-selected", String(row === current));
    }
    if (withFocus) stop?.element.focus({ preventScroll: true });
  }

  /** Within the list only: the page stays where it is. */
  private scrollToCursor(): void {
    const row = this.current?.element;
    if (!row) return;
    const top = row.offsetTop - this.host.scrollTop;
    if (top < row.offsetHeight || top + row.offsetHeight > this.host.clientHeight) {
      this.host.scrollTop = row.offsetTop - this.host.clientHeight / 2;
    }
  }

  private listenToKeys(): void {
    const place = () => this.rows.findIndex(({ key }) => key === this.cursor);
    const step = (rows: number) => () =>
      this.moveTo(this.rows[Math.max(0, Math.min(place() + rows, this.rows.length - 1))]);
    const open = () => {
      const row = this.current;
      if (!row?.hasCallers) return;
      if (this.opened.has(row.key)) step(1)();
      else this.toggle(row);
    };
    const close = () => {
      const row = this.current;
      if (row?.hasCallers && this.opened.has(row.key)) this.toggle(row);
      else this.moveTo(this.rows.find(({ key }) => key === this.cursor.replace(/ \d+$/, "")));
    };
    bindKeys(this.body, "In the list of functions", [
      { keys: { ArrowUp: step(-1), ArrowDown: step(1) }, does: "Select a function" },
      { keys: { PageUp: step(-PAGE_ROWS), PageDown: step(PAGE_ROWS) }, does: "Go a page further" },
      {
        keys: { Home: step(-Infinity), End: step(Infinity) },
        does: "Go to the first, or the last",
      },
      { keys: { ArrowRight: open, ArrowLeft: close }, does: "Open or close its callers" },
    ]);
  }
}
