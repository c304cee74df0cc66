// The order of a table's cells.

export interface SortKey {
  /** NaN for a cell of text, or an empty one. */
  value: number;
  text: string;
}

/** In a column of numbers, cells without one come last in either order. */
export function compareKeys(a: SortKey, b: SortKey, sign: 1 | -1): number {
  if (Number.isNaN(a.value) !== Number.isNaN(b.value)) return Number.isNaN(a.value) ? 1 : -1;
  if (!Number.isNaN(a.value)) return sign * (Number(a.value > b.value) - Number(a.value < b.value));
  return sign * a.text.localeCompare(b.text, undefined, { numeric: true });
}
