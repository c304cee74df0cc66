import assert from "node:assert/strict";
import { test } from "node:test";
import { countBelow, countBelowFrom } from "./columns";

test("both searches agree with counting, from any start", () => {
  const sorted = new Float64Array(70).map((_, i) => Math.floor(i / 3));
  for (let limit = -1; limit < 26; limit += 0.5) {
    const count = sorted.filter((value) => value < limit).length;
    assert.equal(countBelow(sorted, limit), count);
    for (let known = 0; known <= count; known++)
      assert.equal(countBelowFrom(sorted, limit, known), count);
  }
});
