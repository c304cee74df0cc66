import assert from "node:assert/strict";
import { test } from "node:test";
import { type PackedFrame, treeFromTotals } from "./call_tree";

const frames: PackedFrame[] = [
  ["main", "app", "code"],
  ["[unknown]", "liba.so", "code"],
  ["[unknown]", "libb.so", "code"],
  ["sort<…>", "app", "code", "sort<vector<int>>"],
];
const { tree, self } = treeFromTotals(
  { frames, parent: [-1, 0, 0, 2, 3], frame: [0, 1, 2, 3, 3] },
  [10, 2, 7, 4, 1],
  "count",
);

test("totals become self weights under one root, and sum up again", () => {
  assert.deepEqual([...self], [0, 1, 2, 3, 3, 1]);
  assert.deepEqual([...tree.totals(self)], [10, 10, 2, 7, 4, 1]);
});

test("the names to any node lead back to it", () => {
  for (let node = 1; node < tree.size; node++) {
    assert.equal(tree.follow(tree.namesTo(node)).at(-1), node);
  }
  assert.deepEqual(tree.namesTo(3), ["main", "[unknown] (libb.so)"]);
  assert.deepEqual(tree.follow(["main", "gone", "main"]), [1]);
});

test("a search finds either spelling, and counts a recursive stack once", () => {
  for (const text of ["SORT<…>", "sort<vector<int>>", "sort<vector<…>>"]) {
    const matches = tree.search(text);
    assert.equal(matches && tree.matchedWeight(self, matches), 4, text);
  }
  assert.equal(tree.search("  "), null);
});
