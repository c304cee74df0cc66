// A thread's samples and waits as one sequence, and how long each call in it is known to last.
//
// Two neighbours that hold the same node may be one call or two. They are two if anything between
// them lacks the node, if time passed unaccounted for, or if both are sleeps: the thread ran between
// those, and no sample shows where. A caller's node is below its callees', so one number for each
// item says it all: the nodes up to `continued[i]` go on from the item before.

import { type CallTree, ROOT } from "../common/call_tree";
import type { Samples, Waits } from "../recording/recording";
import { Stretches } from "../recording/stretches";

const UNACCOUNTED_PERIODS = 2;
const ANY_NODE = 2 ** 31 - 1;

export class Calls {
  readonly times: Stretches;
  readonly stack: Int32Array;
  /** Each item's index among the waits, or -1 for a sample. */
  readonly wait: Int32Array;
  private readonly continued: Int32Array;

  constructor(
    private readonly tree: CallTree,
    samples: Samples,
    waits: Waits,
  ) {
    const count = samples.times.count + waits.times.count;
    this.times = new Stretches(new Float64Array(count), new Float64Array(count));
    this.stack = new Int32Array(count);
    this.wait = new Int32Array(count);
    this.continued = new Int32Array(count);
    const { start, end } = this.times;
    for (let i = 0, sample = 0, wait = 0; i < count; i++) {
      const isWait =
        sample === samples.times.count ||
        (wait < waits.times.count && waits.times.start[wait] < samples.time[sample]);
      const [source, index] = isWait ? [waits, wait++] : [samples, sample++];
      start[i] = Math.max(source.times.start[index], i ? end[i - 1] : -Infinity);
      end[i] = Math.max(source.times.end[index], start[i]);
      this.stack[i] = source.stack[index];
      this.wait[i] = isWait ? index : -1;
    }
    this.findContinued(UNACCOUNTED_PERIODS * samples.periodNs);
  }

  /** The highest node that lasts unbroken from item `first` to item `last`. */
  lasting(first: number, last: number): number {
    let node = ANY_NODE;
    for (let i = first + 1; i <= last && node > ROOT; i++) node = Math.min(node, this.continued[i]);
    return node;
  }

  /** The time of the call of `node` that an item is part of. */
  extent(item: number, node: number): [start: number, end: number] {
    let [first, last] = [item, item];
    if (!this.isWaitItself(item, node)) {
      while (first > 0 && node <= this.continued[first]) first--;
      while (last + 1 < this.times.count && node <= this.continued[last + 1]) last++;
      while (last > item && this.isStackless(last)) last--;
    }
    return [this.times.start[first], this.times.end[last]];
  }

  isWaitItself(item: number, node: number): boolean {
    return this.wait[item] >= 0 && this.stack[item] === node;
  }

  private isStackless(item: number): boolean {
    return this.wait[item] >= 0 && this.tree.parent[this.stack[item]] === ROOT;
  }

  private isSleep(item: number): boolean {
    return this.wait[item] >= 0 && this.tree.frameOf(this.stack[item]).kind === "off-cpu";
  }

  private findContinued(toleranceNs: number): void {
    const { parent } = this.tree;
    const { start, end, count } = this.times;
    let known = ROOT;
    let hasSlept = false;
    for (let i = 0; i < count; i++) {
      const isSleep = this.isSleep(i);
      if ((i && start[i] - end[i - 1] > toleranceNs) || (isSleep && hasSlept)) known = ROOT;
      hasSlept = isSleep || (hasSlept && this.wait[i] >= 0);
      // Being preempted, with no stack, says nothing against the call that was running.
      if (this.isStackless(i) && !isSleep) {
        this.continued[i] = known;
        continue;
      }
      let node = this.stack[i];
      while (node !== known) {
        if (node > known) node = parent[node];
        else known = parent[known];
      }
      this.continued[i] = node;
      known = this.stack[i];
    }
  }
}
