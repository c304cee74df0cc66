import assert from "node:assert/strict";
import { test } from "node:test";
import { liveTree } from "./live_tree";

test("the root has every sample, and a shortened name is found by its whole", () => {
  const counts = { library: "", is_kernel: false, self_samples: 3, total_samples: 3 };
  const { tree, self } = liveTree({
    phase: "recording",
    samples: 10,
    functions: [
      { name: "main", full_name: "", ...counts },
      { name: "sort<…>", full_name: "sort<long>", ...counts },
    ],
    node_parent: [-1, 0],
    node_function: [0, 1],
    node_samples: [6, 3],
    note: "",
  });
  assert.deepEqual([...tree.totals(self)], [10, 6, 3]);
  assert.deepEqual([...(tree.search("sort<long>") ?? [])], [0, 0, 1]);
});
