// One function's callers and callees.

import { button, element } from "../common/dom";
import { weightCells } from "./figures";
import { type Cost, type FunctionSums, heaviestFirst } from "./sums";

const MOST_ROWS = 200;

export function callLists(
  sums: FunctionSums,
  frame: number,
  onSelect: (frame: number) => void,
): HTMLElement[] {
  const whole = sums.cost(frame).total;
  const row = ({ frame: other, total }: Cost) => {
    const { name, place, fullName } = sums.tree.frames[other];
    const label = element(
      "td",
      "name",
      button(name, () => {}, ""),
      element("span", "place", place),
    );
    label.title = fullName;
    const line = element("tr", "", ...weightCells(total, whole, sums.unit), label);
    line.addEventListener("click", () => onSelect(other));
    return line;
  };
  const list = (role: string, costs: Cost[]) => {
    const shown = heaviestFirst(costs, "total").slice(0, MOST_ROWS);
    const figures = Object.assign(element("th", "number", "Of its total"), { colSpan: 2 });
    const table = element(
      "table",
      "costs",
      element("colgroup", "", ...["weight", "percent", ""].map((name) => element("col", name))),
      element("thead", "", element("tr", "", figures, element("th", "", `${role}s`))),
      element("tbody", "", ...shown.map(row)),
    );
    const hidden = costs.length - shown.length;
    const note = costs.length
      ? hidden && `and ${hidden} lighter ones`
      : `No ${role.toLowerCase()} was sampled.`;
    const className = `scroller ${role.toLowerCase()}s`;
    return element("div", className, table, note ? element("p", "muted empty", note) : "");
  };
  return [list("Caller", sums.callers(sums.branch(frame))), list("Callee", sums.callees(frame))];
}
