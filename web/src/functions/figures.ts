// Figures in columns, to the digit as the command line's tables have them.

import { element } from "../common/dom";

const TIME_UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
] as const;
const MULTIPLES = [
  [1e12, "T"],
  [1e9, "G"],
  [1e6, "M"],
] as const;

/** Python rounds an exact tie to the even digit, and `toFixed` rounds it up. */
function fixed(value: number, decimals: number): string {
  const [whole, fraction] = value.toFixed(decimals + 25).split(".");
  const isTie = /^50*$/.test(fraction.slice(decimals));
  const isEven = Number((whole + fraction.slice(0, decimals)).at(-1)) % 2 === 0;
  const rounded = isTie && isEven ? value - 10 ** -(decimals + 1) : value;
  return rounded.toFixed(decimals).replace(/\B(?=(\d{3})+(\.|$))/g, ",");
}

export function weightText(value: number, unit: string): string {
  if (!value) return "0";
  const isTime = unit === "ns";
  for (const [size, name] of isTime ? TIME_UNITS : MULTIPLES) {
    if (value < size * 0.9995) continue;
    const scaled = value / size;
    return `${fixed(scaled, scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2)} ${name}`;
  }
  return `${fixed(value, 0)}${isTime ? " ns" : ""}`;
}

export function shareText(part: number, whole: number): string {
  const fraction = whole ? part / whole : 0;
  return fraction > 0 && fraction < 0.0005 ? "<0.1 %" : `${fixed(fraction * 100, 1)} %`;
}

/** A share, over a bar of that length. */
export function shareCell(part: number, whole: number): HTMLTableCellElement {
  const cell = element("td", "number share", part ? shareText(part, whole) : "");
  if (part) cell.style.setProperty("--share", `${(100 * part) / whole}%`);
  return cell;
}

export function weightCells(part: number, whole: number, unit: string): HTMLTableCellElement[] {
  return [element("td", "number", part ? weightText(part, unit) : ""), shareCell(part, whole)];
}
