import assert from "node:assert/strict";
import { test } from "node:test";
import { CallTree } from "../common/call_tree";
import { unpackSamples } from "../recording/recording";
import { Stretches } from "../recording/stretches";
import { Calls } from "./calls";

const [MAIN, DRAW, NAP, SLEEP, PREEMPTED] = [1, 2, 3, 4, 5];
const tree = new CallTree({
  frames: [
    ["all", "", "root"],
    ["main", "", "code"],
    ["draw", "", "code"],
    ["nap", "", "code"],
    ["(sleeping)", "", "off-cpu"],
    ["(runnable)", "", "preempted"],
  ],
  parent: [-1, 0, MAIN, MAIN, NAP, 0],
  frame: [0, 1, 2, 3, 4, 5],
});

/** One character for each 10 ns: a sample in draw or main, a sleep, a preemption, or nothing. */
function callsOf(text: string): Calls {
  const columns = (nodes: Record<string, number>) => {
    const at = [...text].flatMap((character, i) => (character in nodes ? [i] : []));
    const steps = at.map((i, n) => 10 * (i - (at[n - 1] ?? 0)));
    return { steps, length: at.map(() => 10), stack: at.map((i) => nodes[text[i]]) };
  };
  const waits = columns({ s: SLEEP, p: PREEMPTED });
  const times = Stretches.unpack(waits);
  const samples = unpackSamples(
    { ...columns({ d: DRAW, m: MAIN }), thread: 0, weight: 10, periodNs: 10 },
    "ns",
    times,
  );
  return new Calls(tree, samples, { thread: 0, times, stack: new Int32Array(waits.stack) });
}

test("a call ends where a sample lacks it, and its caller goes on", () => {
  const calls = callsOf("ddmdd");
  assert.deepEqual(calls.extent(0, DRAW), [0, 20]);
  assert.deepEqual(calls.extent(0, MAIN), [0, 50]);
  assert.equal(calls.lasting(0, 4), MAIN);
});

test("sleeps are never one call", () => {
  const calls = callsOf("dsss");
  assert.deepEqual(calls.extent(2, SLEEP), [20, 30]);
  assert.deepEqual(calls.extent(2, NAP), [20, 30]);
  assert.deepEqual(calls.extent(0, MAIN), [0, 20]);
});

test("a call outlasts a preemption, but not time that is unaccounted for", () => {
  assert.deepEqual(callsOf("dpdpm").extent(0, DRAW), [0, 30]);
  assert.deepEqual(callsOf("dd    dd").extent(0, DRAW), [0, 20]);
});
