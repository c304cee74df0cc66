import assert from "node:assert/strict";
import { test } from "node:test";
import { shorten, splitAtOffset } from "./labels";

test("an unnamed function's offset is a part of its own", () => {
  assert.deepEqual(splitAtOffset("libstdc++.so.6+0x9a0"), ["libstdc++.so.6", "+0x9a0"]);
  assert.deepEqual(splitAtOffset("operator+"), ["operator+"]);
});

test("a cut spares the offset while there is room for it", () => {
  assert.deepEqual(
    [16, 15, 9, 8, 2].map((room) => shorten("libz.so.1+0x4f10", room, () => 1)),
    ["libz.so.1+0x4f10", "libz.so…+0x4f10", "libz.so.…", "libz.so…", ""],
  );
  assert.equal(
    shorten("deflate_slow", 8, () => 1),
    "deflate…",
  );
});
