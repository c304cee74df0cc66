import assert from "node:assert/strict";
import { test } from "node:test";
import type { Frame } from "../common/call_tree";
import { embeddedCode, fetchedCode } from "./code_source";

const frame: Frame = { name: "f<…>", fullName: "f<a&b>", place: "app", kind: "code" };

test("a page's own code is found by the full name and the place", async () => {
  const functions = [{ name: "f<a&b>", place: "app", reason: "this one" }];
  const source = embeddedCode({ functions, otherwise: { reason: "not hot" } });
  assert.equal(await source(frame), functions[0]);
  assert.deepEqual(await source({ ...frame, place: "libc" }), { reason: "not hot" });
});

test("a server is asked once for a function, and again after a failure", async () => {
  const asked: URL[] = [];
  const source = fetchedCode(new URL("http://localhost/code?run=7"), async (address) =>
    asked.push(new URL(String(address))) === 1
      ? new Response("", { status: 503 })
      : Response.json({ reason: "stripped" }),
  );
  assert.match(JSON.stringify(await source(frame)), /its answer was 503.*"canRetry":true/);
  assert.deepEqual(await source(frame), { reason: "stripped" });
  await source(frame);
  assert.equal(asked.length, 2);
  assert.deepEqual([...asked[1].searchParams.values()], ["7", "f<a&b>", "app"]);
});
