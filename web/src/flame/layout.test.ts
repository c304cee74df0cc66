import assert from "node:assert/strict";
import { test } from "node:test";
import { type PackedFrame, ROOT, treeFromTotals } from "../common/call_tree";
import { layOut, type Order } from "./layout";

const frames = ["main", "a", "b", "tiny"].map((name): PackedFrame => [name, "", "code"]);
const nodes = { frames, parent: [-1, 0, 0, 0], frame: [0, 1, 2, 3] };
const { tree, self } = treeFromTotals(nodes, [1000, 200, 700, 1], "count");

function lastRow(zoomed: number, order: Order) {
  const row = layOut(tree, tree.totals(self), zoomed, 100, order).at(-1) ?? [];
  return row.map(({ node, x, width }) => `${tree.frameOf(node).name} ${x}+${width}`);
}

test("boxes are in order, to scale, and left out when too thin to see", () => {
  assert.deepEqual(lastRow(ROOT, "weight"), ["b 0+70", "a 70+20"]);
  assert.deepEqual(lastRow(ROOT, "name"), ["a 0+20", "b 20+70"]);
});

test("a zoomed box fills the width", () => {
  assert.deepEqual(lastRow(4, "weight"), ["tiny 0+100"]);
});
