import assert from "node:assert/strict";
import { test } from "node:test";
import { chartPaths, mean } from "./chart";

test("a chart ends at its right edge, and has a gap where the link was down", () => {
  const points: [number, number | null][] = [
    [0, 9],
    [70, 0],
    [73, 50],
    [97, null],
    [100, 250],
  ];
  assert.deepEqual(chartPaths(points, 100), {
    line: "M50.0,100.0L55.0,50.0M100.0,0.0",
    area: "M50.0,100.0L55.0,50.0V100H50.0ZM100.0,0.0V100H100.0Z",
  });
});

test("an offline CPU is no idle one", () => {
  assert.equal(mean([80, null]), 80);
  assert.equal(mean([null]), null);
});
