import assert from "node:assert/strict";
import { test } from "node:test";
import { CallTree, type PackedFrame } from "../common/call_tree";
import { type Cost, FunctionSums, heaviestFirst } from "./sums";

function sumsOf(stacks: Record<string, number>): FunctionSums {
  const names = ["all"];
  const [parent, frame, self] = [[-1], [0], [0]];
  const nodes = new Map<string, number>();
  for (const [stack, weight] of Object.entries(stacks)) {
    let node = 0;
    for (const name of stack.split(";")) {
      if (!names.includes(name)) names.push(name);
      const key = `${node} ${name}`;
      if (!nodes.has(key)) {
        nodes.set(key, parent.push(node) - 1);
        frame.push(names.indexOf(name));
        self.push(0);
      }
      node = nodes.get(key) ?? 0;
    }
    self[node] += weight;
  }
  const frames = names.map((name, i): PackedFrame => [name, "", i ? "code" : "root"]);
  const tree = new CallTree({ frames, parent, frame });
  return new FunctionSums({ tree, self: Float64Array.from(self), unit: "count" });
}

const listed = ({ tree }: FunctionSums, costs: Cost[]) =>
  heaviestFirst(costs, "total").map((c) => `${tree.frames[c.frame].name} ${c.self}/${c.total}`);
const sum = (costs: Cost[]) => costs.reduce((total, cost) => total + cost.total, 0);

const sums = sumsOf({ "main;walk;visit;walk": 4, "main;walk;visit;walk;hash": 2, "main;hash": 1 });
const [walk, hash] = [2, 4];

test("recursion counts once in a total", () => {
  assert.deepEqual(listed(sums, sums.functions()), [
    "main 0/7",
    "walk 4/6",
    "visit 0/6",
    "hash 3/3",
  ]);
});

test("callers are those of the outermost call, and callees those of the innermost", () => {
  assert.deepEqual(listed(sums, sums.callers(sums.branch(walk))), ["main 4/6"]);
  assert.deepEqual(listed(sums, sums.callees(walk)), ["hash 2/2"]);
});

test("the bottom-up tree divides a function's weight among its paths, up to the outermost", () => {
  const callers = sums.callers(sums.branch(hash));
  assert.deepEqual(listed(sums, callers), ["walk 2/2", "main 1/1"]);
  assert.deepEqual(listed(sums, sums.callers(callers[0])), ["visit 2/2"]);
  assert.deepEqual(sums.callers(callers[1]), []);
});

test("in any tree, callers add up to the total, as do callees with the function's own", () => {
  let seed = 14;
  const below = (limit: number) => {
    seed = (seed * 48271) % 2147483647;
    return seed % limit;
  };
  for (let round = 0; round < 100; round++) {
    const stack = () => ["main", ...Array.from({ length: below(8) }, () => "abcd"[below(4)])];
    const stacks = Array.from({ length: 12 }, () => [stack(), 1 + below(9)] as const);
    const weights = Object.fromEntries(stacks.map(([names, weight]) => [names.join(";"), weight]));
    const random = sumsOf(weights);
    for (const { frame, self, total } of random.functions()) {
      const { name } = random.tree.frames[frame];
      const holding = Object.entries(weights).filter(([path]) => path.split(";").includes(name));
      assert.equal(
        total,
        holding.reduce((all, [, weight]) => all + weight, 0),
      );
      assert.equal(self + sum(random.callees(frame)), total);
      assert.equal(sum(random.callers(random.branch(frame))), name === "main" ? 0 : total);
    }
  }
});

test("a stack may be deeper than JavaScript's own", () => {
  const deep = sumsOf({ [Array(50_000).fill("down").join(";")]: 3 });
  assert.deepEqual(listed(deep, deep.functions()), ["down 3/3"]);
});
