// Where a flame graph's boxes go.

import { type CallTree, ROOT } from "../common/call_tree";

export const MAX_ROWS = 200; // browsers refuse a much taller canvas; zooming in shows deeper rows
const MAX_CALLERS = 40;
const MIN_WIDTH = 0.5;
const ROW_NEEDS_WIDTH = 2.5; // hairlines alone are not worth the height

export interface Box {
  node: number;
  x: number;
  width: number;
  /** Above the zoomed box, and so not to scale. */
  isCaller: boolean;
}

/** By name, boxes keep their places while their weights change. */
export type Order = "weight" | "name";

/** Rows of boxes, with `zoomed` at full width. Only boxes wide enough to see are visited. */
export function layOut(
  tree: CallTree,
  total: Float64Array,
  zoomed: number,
  width: number,
  order: Order,
): Box[][] {
  if (!total[ROOT] || !width) return [];
  const scale = width / total[zoomed];
  const compare =
    order === "weight"
      ? (a: number, b: number) => total[b] - total[a]
      : (a: number, b: number) => tree.frameOf(a).name.localeCompare(tree.frameOf(b).name);
  const callers = [ROOT, ...tree.path(zoomed).slice(-MAX_CALLERS)];
  const rows = callers.map((node) => [{ node, x: 0, width, isCaller: node !== zoomed }]);
  while (rows.length < MAX_ROWS) {
    const row: Box[] = [];
    for (let { node: parent, x } of rows[rows.length - 1]) {
      const visible = tree.children(parent, (child) => total[child] * scale >= MIN_WIDTH);
      for (const node of visible.sort(compare)) {
        row.push({ node, x, width: total[node] * scale, isCaller: false });
        x += total[node] * scale;
      }
    }
    if (!row.some((box) => box.width >= ROW_NEEDS_WIDTH)) break;
    rows.push(row);
  }
  return rows;
}
