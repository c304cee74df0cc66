import assert from "node:assert/strict";
import { test } from "node:test";
import { exactDuration, formatAmount, formatMoment, parseDuration } from "./format";

test("amounts have three digits and a unit", () => {
  assert.equal(formatAmount(39_123_000, "ns"), "39.1 ms");
  assert.equal(formatAmount(3 * 2 ** 20, "bytes"), "3 MiB");
  assert.equal(formatAmount(12_345, "count"), "12.3 k");
  assert.equal(formatMoment(1_186_200_000, 1e6), "1.186 s");
});

test("a duration needs a unit", () => {
  assert.deepEqual(
    ["1.5s", ".5ms", "2us", "2µs", "0"].map(parseDuration),
    [1.5e9, 5e5, 2e3, 2e3, 0],
  );
  for (const text of ["", "5", "s", "-1s", "1h"])
    assert.ok(Number.isNaN(parseDuration(text)), text);
});

test("an exact duration is read back to the nanosecond", () => {
  for (let ns = 1; ns < 1e15; ns = Math.floor(ns * 1.7) + 1) {
    assert.equal(parseDuration(exactDuration(ns)), ns);
  }
});
