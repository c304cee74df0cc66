// Sorting a table by any column, and folding a long one.

import { button } from "../common/dom";

const FOLDED_ROWS = 12;

export function mountTable(table: HTMLTableElement): void {
  const headers = [...table.rows[0].cells];
  const body = table.tBodies[0];
  headers.forEach((header, column) => {
    header.querySelector("button")?.addEventListener("click", () => {
      const before = header.getAttribute("aria-sort");
      const ascends = before ? before === "descending" : !header.classList.contains("number");
      for (const other of headers) other.removeAttribute("aria-sort");
      header.setAttribute("aria-sort", ascends ? "ascending" : "descending");
      const compare = (a: HTMLTableRowElement, b: HTMLTableRowElement) =>
        compareCells(a.cells[column], b.cells[column], ascends ? 1 : -1);
      body.append(...[...body.rows].sort(compare));
    });
  });
  if (body.rows.length > FOLDED_ROWS + 3) addFoldButton(table, body.rows.length);
}

/** In a column of numbers, cells without one come last in either order. */
function compareCells(a: HTMLElement, b: HTMLElement, sign: number): number {
  const [x, y] = [a, b].map((cell) => Number(cell.dataset.value));
  if (Number.isNaN(x) !== Number.isNaN(y)) return Number.isNaN(x) ? 1 : -1;
  if (!Number.isNaN(x)) return sign * (Number(x > y) - Number(x < y));
  return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
}

function addFoldButton(table: HTMLTableElement, rowCount: number): void {
  const toggle = () => {
    const folded = table.classList.toggle("folded");
    control.textContent = folded ? `Show all ${rowCount} rows` : "Show fewer rows";
  };
  const control = button("", toggle, "more");
  table.after(control);
  toggle();
}
