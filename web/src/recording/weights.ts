// Sums over a recording's samples and waits, for a choice of time and threads.

import { CallTree, type PackedFrame, ROOT, type WeightedTree } from "../common/call_tree";
import { countBelow, groupBy } from "../common/columns";
import type { Recording, Samples, Waits } from "./recording";

export interface Choice {
  start: number;
  end: number;
  thread: number | null;
  process: number | null;
  event: number;
  offCpu: boolean;
  slowOnly: boolean;
  withInactive: boolean;
}

/** A tree, and the node in it of each sample and wait. */
export interface Stacks {
  tree: CallTree;
  of(source: Samples | Waits): Int32Array;
}

export function plainStacks({ tree }: Recording): Stacks {
  return { tree, of: ({ stack }) => stack };
}

/** With each process as a level above its stacks. Functions keep their frames' indexes. */
export function stacksByProcess(recording: Recording): Stacks {
  const { tree, events, waits, data } = recording;
  const frames: PackedFrame[] = [...data.tree.frames];
  const [parent, frame] = [[-1], [0]];
  const columns = new Map<Samples | Waits, Int32Array>();
  const sources = [...events.flatMap(({ threads }) => [...threads.values()]), ...waits.values()];
  const copies = new Int32Array(tree.size);
  for (const [process, own] of groupBy(sources, ({ thread }) => data.threads[thread].process)) {
    const top = parent.push(ROOT) - 1;
    frame.push(frames.push([data.processes[process].label, "", "process"]) - 1);
    copies[ROOT] = top;
    // A copy below `top` is an earlier process's.
    const copyOf = (stack: number) => {
      if (copies[stack] >= top) return copies[stack];
      const missing = [];
      for (let node = stack; copies[node] < top; node = tree.parent[node]) missing.push(node);
      for (const node of missing.reverse()) {
        copies[node] = parent.push(copies[tree.parent[node]]) - 1;
        frame.push(tree.frame[node]);
      }
      return copies[stack];
    };
    for (const source of own) columns.set(source, source.stack.map(copyOf));
  }
  return {
    tree: new CallTree({ frames, parent, frame }),
    of: (source) => columns.get(source) ?? source.stack,
  };
}

/** The parts of a thread's time that are asked for, as ranges that do not overlap. */
function rangesOf(recording: Recording, thread: number, choice: Choice): [number, number][] {
  if (choice.thread !== null && choice.thread !== thread) return [];
  if (choice.process !== null && choice.process !== recording.data.threads[thread].process)
    return [];
  if (!choice.slowOnly) return [[choice.start, choice.end]];
  const ranges: [number, number][] = [];
  let reached = choice.start;
  for (const span of recording.slowSpans) {
    if (span.thread !== thread && span.endThread !== thread) continue;
    const [from, to] = [Math.max(span.start, reached), Math.min(span.end, choice.end)];
    if (from >= to) continue;
    ranges.push([from, to]);
    reached = to;
  }
  return ranges;
}

function addSamples(
  self: Float64Array,
  recording: Recording,
  stacks: Stacks,
  choice: Choice,
): void {
  const event = recording.events[choice.event];
  for (const samples of event?.threads.values() ?? []) {
    const { time, weight } = samples;
    const stack = stacks.of(samples);
    for (const [from, until] of rangesOf(recording, samples.thread, choice)) {
      const to = until >= recording.end ? Infinity : until;
      const [first, after] = [countBelow(time, from), countBelow(time, to)];
      for (let i = first; i < after; i++) self[stack[i]] += weight[i];
      if (!event.samplesLast) continue;
      // A slice may last for seconds, so only its part within the range counts.
      const overhang = (i: number, edge: number) => Math.max(0, time[i] + weight[i] - edge);
      if (first > 0) self[stack[first - 1]] += overhang(first - 1, from);
      if (after > 0) self[stack[after - 1]] -= overhang(after - 1, to);
    }
  }
  if (choice.withInactive) return;
  const { active } = stacks.tree;
  for (let node = 0; node < self.length; node++) self[node] *= active[node];
}

function addWaits(self: Float64Array, recording: Recording, stacks: Stacks, choice: Choice): void {
  for (const waits of recording.waits.values()) {
    const stack = stacks.of(waits);
    for (const [from, to] of rangesOf(recording, waits.thread, choice)) {
      waits.times.forEachIn(from, to, (i, ns) => {
        self[stack[i]] += ns;
      });
    }
  }
}

export function sumWeights(recording: Recording, stacks: Stacks, choice: Choice): WeightedTree {
  const self = new Float64Array(stacks.tree.size);
  (choice.offCpu ? addWaits : addSamples)(self, recording, stacks, choice);
  const unit = choice.offCpu ? "ns" : (recording.events[choice.event]?.unit ?? "");
  return { tree: stacks.tree, self, unit };
}
