import assert from "node:assert/strict";
import { test } from "node:test";
import { readRange, writeRange } from "./link_parts";

const whole = { start: 0, end: 5e9 };

test("a range may be open, and is cut to the recording", () => {
  assert.deepEqual(readRange("..2s", whole), { start: 0, end: 2e9 });
  assert.deepEqual(readRange("1.5s..", whole), { start: 1.5e9, end: 5e9 });
  assert.deepEqual(readRange("0..1000s", whole), whole);
  const range = { start: 1_186_000_001, end: 1_225_100_999 };
  assert.deepEqual(readRange(writeRange(range), whole), range);
});

test("a wrong range says why", () => {
  for (const text of ["1..2", "2s", "1s..2s..3s", "x..y"]) {
    assert.match(String(readRange(text, whole)), /FROM\.\.TO/, text);
  }
  assert.match(String(readRange("2s..1s", whole)), /ends before/);
  assert.match(String(readRange("6s..", whole)), /from 0 to 5.00 s/);
});
