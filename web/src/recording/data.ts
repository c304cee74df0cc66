// A recording as the analyzer's `report.html` package packs it. Times are nanoseconds from the
// input's start, stored as the `steps` from one to the next. A `thread` is an index in `threads`,
// and a `stack` is a node of `tree`.

import type { PackedTree } from "../common/call_tree";

export interface Thread {
  /** As `thread=` of a link has it. */
  id: string;
  label: string;
  name: string;
  detail: string;
  process: number;
}

export interface Process {
  id: string;
  label: string;
}

export interface PackedSamples {
  thread: number;
  steps: number[];
  stack: number[];
  weight: number | number[];
  periodNs: number;
}

export interface PackedEvent {
  name: string;
  unit: string;
  /** Each sample lasts for as long as it weighs. */
  samplesLast: boolean;
  /** The samples were made from the slices. */
  isSlices: boolean;
  threads: PackedSamples[];
}

export interface PackedStretches {
  steps: number[];
  length: number[];
}

export interface PackedWaits extends PackedStretches {
  thread: number;
  stack: number[];
  waker?: number[];
  wakerStack?: number[];
}

export interface PackedSpans extends PackedStretches {
  names: string[];
  name: number[];
  thread: number[];
  endThread: number[];
  overlaps: number[];
  slow: number[];
  args: number | number[];
}

/** The slices at one depth of one thread. */
export interface PackedSliceRow extends PackedStretches {
  name: number[];
  args: number | number[];
  /** The indexes of long tasks. */
  long: number[];
}

export interface PackedSlices {
  names: string[];
  threads: { thread: number; hasTasks: boolean; rows: PackedSliceRow[] }[];
}

export interface PackedCpu extends PackedStretches {
  cpu: number;
  thread: number[];
  /** Estimated from samples, where no switches were recorded. */
  isSampled: boolean;
  interrupts?: PackedStretches & { names: string[]; name: number[] };
}

export interface Mark {
  name: string;
  time: number;
  isTrigger: boolean;
  detail: string;
  args: number;
}

export interface Chart {
  title: string;
  unit: string;
  series: { name: string; steps: number[]; value: number[] }[];
}

export interface PackedRecording {
  start: number;
  end: number;
  hasWallClock: boolean;
  tree: PackedTree;
  threads: Thread[];
  processes: Process[];
  events: PackedEvent[];
  waits: PackedWaits[];
  spans: PackedSpans;
  slices: PackedSlices;
  cpus: PackedCpu[];
  marks: Mark[];
  charts: Chart[];
  /** Lines of text, to which every `args` above is an index. The first is empty. */
  args: string[];
}
