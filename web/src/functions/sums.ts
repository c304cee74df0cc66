// Weights by function, by the rules of the command line: a sample counts once in a total, however
// often recursion puts the function on its stack. Callers are those of the outermost call, and
// callees those of the innermost.

import { type CallTree, ROOT, type WeightedTree } from "../common/call_tree";

export interface Cost {
  frame: number;
  self: number;
  total: number;
}

/** A function's weight under one stack. Going up its callers, `node` is the one reached so far. */
interface Site {
  node: number;
  self: number;
  total: number;
}

/** A row of the bottom-up tree. The weights are those of its top row's function, along this path. */
export interface Branch extends Cost {
  sites: Site[];
}

const recursiveNodes = new WeakMap<CallTree, Uint8Array>();

/** For each node, 1 if its function is also among its callers. */
function recursive(tree: CallTree): Uint8Array {
  let repeats = recursiveNodes.get(tree);
  if (repeats) return repeats;
  repeats = new Uint8Array(tree.size);
  const openCalls = new Int32Array(tree.frames.length);
  // A stack can be deeper than JavaScript's own. A complemented node stands for its return.
  const pending = [ROOT];
  for (let node = pending.pop(); node !== undefined; node = pending.pop()) {
    if (node < 0) {
      openCalls[tree.frame[~node]]--;
      continue;
    }
    repeats[node] = Number(openCalls[tree.frame[node]]++ > 0);
    pending.push(~node);
    for (const child of tree.children(node)) pending.push(child);
  }
  recursiveNodes.set(tree, repeats);
  return repeats;
}

export class FunctionSums {
  readonly tree: CallTree;
  readonly unit: string;
  readonly whole: number;
  private readonly nodeSelf: Float64Array;
  private readonly nodeTotal: Float64Array;
  private readonly self: Float64Array;
  private readonly total: Float64Array;
  private readonly isCalled: Uint8Array;

  constructor({ tree, self, unit }: WeightedTree) {
    this.tree = tree;
    this.unit = unit;
    this.nodeSelf = self;
    this.nodeTotal = tree.totals(self);
    this.whole = this.nodeTotal[ROOT];
    this.self = new Float64Array(tree.frames.length);
    this.total = new Float64Array(tree.frames.length);
    this.isCalled = new Uint8Array(tree.frames.length);
    const repeats = recursive(tree);
    for (let node = ROOT + 1; node < tree.size; node++) {
      const frame = tree.frame[node];
      this.self[frame] += self[node];
      if (repeats[node] || !this.nodeTotal[node]) continue;
      this.total[frame] += this.nodeTotal[node];
      this.isCalled[frame] ||= Number(this.isFunction(tree.frame[tree.parent[node]]));
    }
  }

  cost(frame: number): Cost {
    return { frame, self: this.self[frame], total: this.total[frame] };
  }

  hasCallers(frame: number): boolean {
    return this.isCalled[frame] === 1;
  }

  /** Every function that has weight, in no order. */
  functions(): Cost[] {
    const costs = [];
    for (let frame = 0; frame < this.total.length; frame++) {
      if (this.total[frame] > 0 && this.isFunction(frame)) costs.push(this.cost(frame));
    }
    return costs;
  }

  /** A top row of the bottom-up tree. */
  branch(frame: number): Branch {
    const { tree } = this;
    const sites: Site[] = [];
    const siteOf = new Int32Array(tree.size).fill(-1);
    for (let node = ROOT + 1; node < tree.size; node++) {
      if (!this.nodeTotal[node]) continue;
      siteOf[node] = siteOf[tree.parent[node]];
      if (tree.frame[node] !== frame) continue;
      if (siteOf[node] < 0) {
        siteOf[node] = sites.push({ node, self: 0, total: this.nodeTotal[node] }) - 1;
      }
      sites[siteOf[node]].self += this.nodeSelf[node];
    }
    return { ...this.cost(frame), sites };
  }

  /** The rows under a branch, in no order. A caller that calls itself is one step. */
  callers({ frame, sites }: Branch): Branch[] {
    const { tree } = this;
    const branches = new Map<number, Branch>();
    for (const site of sites) {
      let node = site.node;
      while (tree.frame[node] === frame) node = tree.parent[node];
      const caller = tree.frame[node];
      if (!this.isFunction(caller)) continue;
      const branch = branches.get(caller) ?? { frame: caller, self: 0, total: 0, sites: [] };
      branch.self += site.self;
      branch.total += site.total;
      branch.sites.push({ ...site, node });
      branches.set(caller, branch);
    }
    return [...branches.values()];
  }

  /** Their totals add up to the function's, with its own weight. */
  callees(frame: number): Cost[] {
    const { tree } = this;
    const callees = new Map<number, Cost>();
    const calleeOf = new Int32Array(tree.size).fill(-1);
    for (let node = ROOT + 1; node < tree.size; node++) {
      if (tree.frame[node] === frame) continue;
      const parent = tree.parent[node];
      const callee = tree.frame[parent] === frame ? tree.frame[node] : calleeOf[parent];
      calleeOf[node] = callee;
      if (callee < 0 || !this.nodeSelf[node]) continue;
      const cost = callees.get(callee) ?? { frame: callee, self: 0, total: 0 };
      cost.total += this.nodeSelf[node];
      if (tree.frame[node] === callee) cost.self += this.nodeSelf[node];
      callees.set(callee, cost);
    }
    return [...callees.values()];
  }

  private isFunction(frame: number): boolean {
    const { kind } = this.tree.frames[frame];
    return kind !== "root" && kind !== "process";
  }
}

export type Measure = "self" | "total";

export function heaviestFirst<Row extends Cost>(costs: Row[], measure: Measure): Row[] {
  const other = measure === "self" ? "total" : "self";
  return costs.sort((a, b) => b[measure] - a[measure] || b[other] - a[other] || a.frame - b.frame);
}
