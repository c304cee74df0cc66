// The cells of a weight and its share.

import { element } from "../common/dom";
import { formatShare, formatWeight } from "../common/format";

/** A share, over a bar of that length. */
export function shareCell(part: number, whole: number): HTMLTableCellElement {
  const cell = element("td", "number share", part ? formatShare(part, whole) : "");
  if (part) cell.style.setProperty("--share", `${(100 * part) / whole}%`);
  return cell;
}

export function weightCells(part: number, whole: number, unit: string): HTMLTableCellElement[] {
  return [element("td", "number", part ? formatWeight(part, unit) : ""), shareCell(part, whole)];
}
