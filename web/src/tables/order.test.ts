import assert from "node:assert/strict";
import { test } from "node:test";
import { compareKeys } from "./order";

const sorted = (texts: string[], sign: 1 | -1) =>
  texts
    .map((text) => ({ value: Number.parseFloat(text), text }))
    .sort((a, b) => compareKeys(a, b, sign))
    .map(({ text }) => text);

test("cells without a number come last in either order", () => {
  assert.deepEqual(sorted(["", "10", "Infinity", "9"], 1), ["9", "10", "Infinity", ""]);
  assert.deepEqual(sorted(["", "10", "Infinity", "9"], -1), ["Infinity", "10", "9", ""]);
});

test("numbers within names are in their own order", () => {
  assert.deepEqual(sorted(["CPU10", "CPU2"], 1), ["CPU2", "CPU10"]);
});
