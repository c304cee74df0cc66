import assert from "node:assert/strict";
import { test } from "node:test";
import { shareText, weightText } from "./figures";

test("weights have three digits, and ties go to the even one, as on the command line", () => {
  const times = [0, 999, 999_600, 1_200_000, 10_250_000, 10_750_000, 102_500_000, 1.5e12];
  assert.deepEqual(
    times.map((ns) => weightText(ns, "ns")),
    ["0", "999 ns", "1.00 ms", "1.20 ms", "10.2 ms", "10.8 ms", "102 ms", "1,500 s"],
  );
  assert.deepEqual(
    [weightText(12_345, "count"), weightText(12.34e6, "count")],
    ["12,345", "12.3 M"],
  );
});

test("a small share is not shown as none", () => {
  assert.deepEqual(
    [shareText(1, 16), shareText(1, 1e4), shareText(0, 0)],
    ["6.2 %", "<0.1 %", "0.0 %"],
  );
});
