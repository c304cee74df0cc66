// The report's tables, one section at a time. Without scripts, and in print, all of them show.

import "./tables.css";
import { button } from "../common/dom";
import type { Address } from "../view/address";
import { followOnClick } from "./follow";
import { compareKeys, type SortKey } from "./order";
import { Tabs } from "./tabs";

const FOLDED_ROWS = 12;

export function mountTables(host: HTMLElement, address: Address): void {
  const sections = [...host.querySelectorAll<HTMLElement>(".sheet")];
  const open = (id: string) => {
    tabs.select(id);
    for (const section of sections) {
      // The browser's own search still finds what is hidden in this way.
      if (section.id === id) section.removeAttribute("hidden");
      else section.setAttribute("hidden", "until-found");
    }
  };
  const titles = sections.map((s): [string, string] => [s.id, s.dataset.title ?? ""]);
  const tabs = new Tabs("Tables", titles, open);
  tabs.element.setAttribute("aria-orientation", "vertical");
  host.prepend(tabs.element);
  for (const section of sections) section.addEventListener("beforematch", () => open(section.id));
  host.querySelectorAll("table").forEach(mountTable);
  followOnClick(host, "tbody tr");
  open(sections[0].id);
  const sectionAt = (hash?: string | null) => sections.find(({ id }) => `#${id}` === hash);
  const reveal = (section: HTMLElement) => {
    open(section.id);
    host.scrollIntoView();
    tabs.element.querySelector<HTMLElement>("[aria-selected=true]")?.focus({ preventScroll: true });
  };
  // On the body, so as to come before the listener that keeps the view in the address.
  document.body.addEventListener("click", (event) => {
    const section = sectionAt((event.target as Element).closest("a")?.getAttribute("href"));
    if (!section) return;
    event.preventDefault();
    address.addStep();
    reveal(section);
  });
  const linked = sectionAt(location.hash);
  if (linked) reveal(linked);
}

function mountTable(table: HTMLTableElement): void {
  const headers = [...table.rows[0].cells];
  const body = table.tBodies[0];
  headers.forEach((header, column) => {
    header.querySelector("button")?.addEventListener("click", () => {
      const order = header.getAttribute("aria-sort");
      const isDescending = order ? order === "ascending" : header.classList.contains("number");
      for (const other of headers) other.removeAttribute("aria-sort");
      header.setAttribute("aria-sort", isDescending ? "descending" : "ascending");
      const key = ({ cells }: HTMLTableRowElement): SortKey => ({
        value: Number(cells[column].dataset.value),
        text: cells[column].textContent ?? "",
      });
      const sign = isDescending ? -1 : 1;
      body.append(...[...body.rows].sort((a, b) => compareKeys(key(a), key(b), sign)));
    });
  });
  if (body.rows.length > FOLDED_ROWS + 3) addFoldButton(table, body.rows.length);
}

function addFoldButton(table: HTMLElement, rowCount: number): void {
  const toggle = () => {
    const isFolded = table.classList.toggle("folded");
    control.textContent = isFolded ? `Show all ${rowCount} rows` : "Show fewer rows";
  };
  const control = button("", toggle, "more");
  table.after(control);
  toggle();
}
