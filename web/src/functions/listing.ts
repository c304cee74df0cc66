// A function's source or disassembly, with the cost of each line.

import { button, element, labelled } from "../common/dom";
import { formatWeight } from "../common/format";
import type { Code } from "./code_source";
import { shareCell } from "./figures";

export type ListingKind = "source" | "disassembly";

/** As in the terminal: interrupts add a little to every hot line's total, which says nothing. */
export function totalSaysMore(self: number, total: number, whole: number): boolean {
  return total > self * 1.05 && (!self || total - self > 0.005 * whole);
}

/** A remedy's clause as a sentence, with what is `quoted` as code. */
export function sentence(text: string, className: string): HTMLElement {
  const capital = text.replace(
    /^(this|its|the|no|there|source) /,
    (w) => w[0].toUpperCase() + w.slice(1),
  );
  const pieces = capital.split("`").map((piece, i) => (i % 2 ? element("code", "", piece) : piece));
  return element("p", className, ...pieces, text.includes("\n") ? "" : ".");
}

export class Listing {
  private readonly body = element("tbody");
  private readonly scroller = element("div", "scroller listing");
  private readonly costly: { row: HTMLElement; weight: number }[] = [];
  private visited = -1;

  constructor(
    host: HTMLElement,
    private readonly code: Code,
    kind: ListingKind,
  ) {
    if (kind === "source") this.addSources();
    else this.addInstructions();
    this.costly.sort((a, b) => b.weight - a.weight);
    const notes = code.notes.map((note) => sentence(note, "muted note"));
    if (!this.body.rows.length) {
      host.replaceChildren(element("div", "scroller reason", ...notes));
      return;
    }
    const figures = ["Self", "Total", kind === "source" ? "Line" : "Address"];
    const texts = kind === "source" ? ["Source"] : ["Instruction", ""];
    const header = element(
      "tr",
      "",
      ...figures.map((title) => element("th", "number", title)),
      ...texts.map((title) => element("th", "", title)),
    );
    this.scroller.append(element("table", "costs", element("thead", "", header), this.body));
    labelled(this.scroller, `The function's ${kind}`).tabIndex = 0;
    const next = button("Next hottest", () => this.visitNext(), "more");
    const footer = element("div", "listing-footer", element("span", "muted", this.scope()), next);
    const remarks = notes.length ? element("div", "notes", ...notes) : "";
    host.replaceChildren(this.scroller, remarks, footer);
    this.visitNext();
  }

  /** Goes through the lines that have a cost, from the highest down. */
  visitNext(): void {
    if (!this.costly.length) return;
    this.costly[this.visited]?.row.removeAttribute("aria-current");
    this.visited = (this.visited + 1) % this.costly.length;
    const { row } = this.costly[this.visited];
    row.setAttribute("aria-current", "true");
    this.scroller.scrollTop = row.offsetTop - this.scroller.clientHeight / 2;
  }

  private scope(): string {
    const { event, total, unit, samples } = this.code;
    const count = `${samples.toLocaleString("en")} ${samples === 1 ? "sample" : "samples"}`;
    return `Shares of its ${formatWeight(total, unit)} of ${event} in the whole report, from ${count} in itself`;
  }

  private addSources(): void {
    for (const { name, path, rows } of this.code.sources) {
      this.addHeading(name).title = path;
      for (const row of rows) {
        if (row) this.addRow(row[2], row[3], String(row[0]), row[1]);
        else this.addGap();
      }
    }
    if (this.code.lines.length) this.addHeading("Lines whose source is not here");
    for (const [place, self, total] of this.code.lines) this.addRow(self, total, "", place);
  }

  private addInstructions(): void {
    let lastPlace = "";
    for (const row of this.code.instructions) {
      if (row) {
        const [address, text, self, total, place] = row;
        const line = element("td", "place", place === lastPlace ? "" : place);
        this.addRow(self, total, address, text).append(line);
      } else this.addGap();
      lastPlace = row?.[4] ?? "";
    }
  }

  private addRow(self: number, total: number, position: string, text: string): HTMLElement {
    const { total: whole, unit } = this.code;
    const row = element(
      "tr",
      total ? "" : "cold",
      shareCell(self, whole),
      shareCell(totalSaysMore(self, total, whole) ? total : 0, whole),
      element("td", "number position", position),
      element("td", "text", text),
    );
    if (total) {
      row.title = `Self ${formatWeight(self, unit)}, total ${formatWeight(total, unit)}`;
      // A function that only calls others has no line with a weight of its own.
      this.costly.push({ row, weight: 2 * this.code.self > whole ? self || total / whole : total });
    }
    return this.body.appendChild(row);
  }

  private addHeading(text: string): HTMLElement {
    const cell = Object.assign(element("td", "", text), { colSpan: 4 });
    return this.body.appendChild(element("tr", "file", cell));
  }

  private addGap(): void {
    this.addRow(0, 0, "⋯", "");
  }
}
