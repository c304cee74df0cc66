import assert from "node:assert/strict";
import { test } from "node:test";
import { includesAll, momentText, sentence, statusText } from "./words";

test("a sentence gets a capital, and a command or a path does not", () => {
  assert.equal(sentence("the run failed"), "The run failed");
  for (const text of [
    "perf is missing",
    "notes.txt: it is empty",
    "--pid is wrong",
    "cycles is unknown",
  ])
    assert.equal(sentence(text), text);
});

test("a board's status is only ever text", () => {
  assert.equal(statusText("cancelled"), "Stopped");
  assert.equal(statusText("constructor"), "Constructor");
});

test("a time has its date unless it is today's, and nonsense is left out", () => {
  const [noon, later] = [new Date(2026, 2, 4, 12, 5, 9), new Date(2026, 2, 5)];
  assert.equal(momentText(noon.getTime() / 1000, noon), "12:05:09");
  assert.equal(momentText(noon.getTime() / 1000, later), "2026-03-04 12:05");
  assert.equal(momentText(1e300), "");
  assert.equal(momentText(null), "");
});

test("a filter needs each of its words", () => {
  assert.ok(includesAll("CAM 41", "camerad", 412));
  assert.ok(!includesAll("cam 5", "camerad", 412));
});
