import assert from "node:assert/strict";
import { test } from "node:test";
import {
  exactDuration,
  formatAmount,
  formatMoment,
  formatShare,
  formatWeight,
  parseDuration,
} from "./format";

test("amounts have three digits and a unit", () => {
  assert.equal(formatAmount(39_123_000, "ns"), "39.1 ms");
  assert.equal(formatAmount(3 * 2 ** 20, "bytes"), "3 MiB");
  assert.equal(formatAmount(12_345, ""), "12.3 k");
  assert.equal(formatAmount(-2.2e9, "ns"), "-2.20 s");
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

test("weights have three digits, and ties go to the even one, as on the command line", () => {
  const times = [0, 999, 999_600, 1_200_000, 10_250_000, 10_750_000, 102_500_000, 1.5e12];
  assert.deepEqual(
    times.map((ns) => formatWeight(ns, "ns")),
    ["0", "999 ns", "1.00 ms", "1.20 ms", "10.2 ms", "10.8 ms", "102 ms", "1,500 s"],
  );
  assert.deepEqual(
    [formatWeight(12_345, "count"), formatWeight(12.34e6, "count")],
    ["12,345", "12.3 M"],
  );
});

test("a small share is not shown as none", () => {
  assert.deepEqual(
    [formatShare(1, 16), formatShare(1, 1e4), formatShare(0, 0)],
    ["6.2 %", "<0.1 %", "0.0 %"],
  );
});
