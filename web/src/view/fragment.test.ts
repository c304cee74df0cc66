import assert from "node:assert/strict";
import { test } from "node:test";
import { formatFragment, joinPath, parseFragment, splitPath } from "./fragment";

const hazards = ["a", ";", "\\", "&", "=", "#", "%3B", "+", " ", "é", "\n", "Ljava/Map;"];
const names = hazards.flatMap((first) => hazards.map((second) => first + second));

test("any path survives a link", () => {
  for (const first of names) {
    const path = [first, "", ...hazards];
    const hash = new URL(`file:///report.html#${formatFragment([["zoom", joinPath(path)]])}`).hash;
    assert.deepEqual(splitPath(parseFragment(hash)[0][1]), path);
  }
});

test("a plain path stays readable", () => {
  assert.equal(formatFragment([["zoom", joinPath(["main", "ns::draw"])]]), "zoom=main;ns::draw");
});
