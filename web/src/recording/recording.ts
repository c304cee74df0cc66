// A recording's samples, waits, spans and slices, unpacked into columns.

import { CallTree } from "../common/call_tree";
import { countBelow, runningSum, unpackColumn } from "../common/columns";
import type {
  PackedEvent,
  PackedRecording,
  PackedSamples,
  PackedSliceRow,
  PackedWaits,
} from "./data";
import { Stretches } from "./stretches";

const JOINED_GAP = 1.5; // in periods: a sample is drawn up to a sample or a wait this near
const MAX_VISITED_TASKS = 1000;

export interface Samples {
  thread: number;
  /** When each was taken. `times` are what it is drawn over. */
  time: Float64Array;
  times: Stretches;
  stack: Int32Array;
  weight: Float64Array;
  periodNs: number;
}

export interface Waits extends Pick<PackedWaits, "thread" | "waker" | "wakerStack"> {
  times: Stretches;
  stack: Int32Array;
}

export interface SampledEvent extends Omit<PackedEvent, "threads"> {
  threads: Map<number, Samples>;
}

export interface SliceRow extends PackedSliceRow {
  times: Stretches;
}

/** A span or a slice: something with a name that can be selected. */
export interface Span {
  name: string;
  start: number;
  end: number;
  thread: number;
  endThread: number;
  overlaps: boolean;
  slow: boolean;
  args: number;
}

export function lengthOf({ start, end }: Span): number {
  return end - start;
}

export function isSameSpan(a: Span | null, b: Span): boolean {
  return a?.start === b.start && a.end === b.end && a.name === b.name && a.thread === b.thread;
}

function longestFirst(spans: Span[]): Span[] {
  return spans.sort((a, b) => lengthOf(b) - lengthOf(a));
}

function valueAt(column: number | number[], index: number): number {
  return Array.isArray(column) ? column[index] : column;
}

function unpackWaits(packed: PackedWaits): Waits {
  const { thread, stack, waker, wakerStack } = packed;
  return {
    thread,
    waker,
    wakerStack,
    times: Stretches.unpack(packed),
    stack: new Int32Array(stack),
  };
}

export function unpackSamples(packed: PackedSamples, unit: string, waits: Stretches): Samples {
  const { thread, periodNs } = packed;
  const time = runningSum(packed.steps);
  const weight = unpackColumn(packed.weight, time.length);
  const [start, end] = [time.slice(), time.slice()];
  const reach = JOINED_GAP * periodNs;
  for (let i = 0, wait = 0; i < time.length; i++) {
    while (wait < waits.count && waits.end[wait] <= time[i]) wait++;
    const resumed = Math.max(wait ? waits.end[wait - 1] : -Infinity, i ? end[i - 1] : -Infinity);
    if (time[i] - resumed <= reach) start[i] = resumed;
    const length = unit === "ns" ? weight[i] : periodNs;
    const nextSample = i + 1 < time.length ? time[i + 1] : Infinity;
    const next = Math.min(nextSample, wait < waits.count ? waits.start[wait] : Infinity);
    const joins = next - time[i] <= Math.max(length, reach);
    end[i] = joins ? Math.max(time[i], next) : time[i] + length;
  }
  const stack = new Int32Array(packed.stack);
  return { thread, time, times: new Stretches(start, end), stack, weight, periodNs };
}

const NO_WAITS = unpackWaits({ thread: -1, steps: [], length: [], stack: [] });
const NO_SAMPLES = unpackSamples(
  { thread: -1, steps: [], stack: [], weight: 0, periodNs: 0 },
  "",
  NO_WAITS.times,
);

export class Recording {
  readonly tree: CallTree;
  readonly start: number;
  readonly end: number;
  readonly waits: Map<number, Waits>;
  readonly events: SampledEvent[];
  readonly spans: Span[];
  readonly slowSpans: Span[];
  /** By thread, a row for each depth. */
  readonly slices: Map<number, SliceRow[]>;
  /** The threads whose outermost slices are a browser's tasks. */
  readonly taskThreads: number[];

  constructor(readonly data: PackedRecording) {
    this.tree = new CallTree(data.tree);
    this.start = data.start;
    this.end = Math.max(data.start + 1, data.end);
    this.waits = new Map(data.waits.map((each) => [each.thread, unpackWaits(each)]));
    this.events = data.events.map((event) => {
      const unpack = (each: PackedSamples) =>
        unpackSamples(each, event.unit, this.waitsOf(each.thread).times);
      return {
        ...event,
        threads: new Map(event.threads.map((each) => [each.thread, unpack(each)])),
      };
    });
    const { spans, slices } = data;
    const slow = new Set(spans.slow);
    this.spans = Array.from(runningSum(spans.steps), (start, i) => ({
      name: spans.names[spans.name[i]],
      start,
      end: start + spans.length[i],
      thread: spans.thread[i],
      endThread: spans.endThread[i],
      overlaps: Boolean(spans.overlaps[i]),
      slow: slow.has(i),
      args: valueAt(spans.args, i),
    }));
    this.slowSpans = this.spans.filter((span) => span.slow);
    const unpackRow = (row: PackedSliceRow) => ({ ...row, times: Stretches.unpack(row) });
    this.slices = new Map(slices.threads.map(({ thread, rows }) => [thread, rows.map(unpackRow)]));
    this.taskThreads = slices.threads
      .filter(({ hasTasks }) => hasTasks)
      .map(({ thread }) => thread);
  }

  waitsOf(thread: number): Waits {
    return this.waits.get(thread) ?? NO_WAITS;
  }

  samplesOf(event: number, thread: number): Samples {
    return this.events[event]?.threads.get(thread) ?? NO_SAMPLES;
  }

  /** Those with samples, waits or slices, and not those that only woke one or took its CPU. */
  threadsWithWork(): number[] {
    const holders = [...this.events.map(({ threads }) => threads), this.waits, this.slices];
    return [...new Set(holders.flatMap((byThread) => [...byThread.keys()]))];
  }

  argsLines(index: number): string[] {
    return index ? this.data.args[index].split("\n") : [];
  }

  slice(thread: number, row: SliceRow, index: number): Span {
    return {
      name: this.data.slices.names[row.name[index]],
      start: row.times.start[index],
      end: row.times.end[index],
      thread,
      endThread: thread,
      overlaps: false,
      slow: row.long[countBelow(row.long, index)] === index,
      args: valueAt(row.args, index),
    };
  }

  /** Spans to visit, longest first: the slow ones if there are any. */
  notableSpans(): Span[] {
    return longestFirst([...(this.slowSpans.length ? this.slowSpans : this.spans)]);
  }

  /** The longest of the tasks, or of all outermost slices in a trace without tasks. */
  longestTasks(): Span[] {
    const threads = this.taskThreads.length ? this.taskThreads : [...this.slices.keys()];
    const tasks = threads.flatMap((thread) => {
      const [row] = this.slices.get(thread) ?? [];
      return row.length.map((_, index) => this.slice(thread, row, index));
    });
    return longestFirst(tasks).slice(0, MAX_VISITED_TASKS);
  }

  /** The spans and slices of one name, longest first. With `start`, those that begin then. */
  spansCalled(name: string, start?: number): Span[] {
    const startsThen = (time: number) => start === undefined || time === start;
    const found = this.spans.filter((span) => startsThen(span.start) && span.name === name);
    const nameIndex = this.data.slices.names.indexOf(name);
    for (const [thread, rows] of nameIndex < 0 ? [] : this.slices) {
      for (const row of rows) {
        row.name.forEach((each, i) => {
          if (each === nameIndex && startsThen(row.times.start[i]))
            found.push(this.slice(thread, row, i));
        });
      }
    }
    return longestFirst(found);
  }
}
