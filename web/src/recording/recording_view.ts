// What the reader has chosen of a recording, read from the address and written to it.

import type { WeightedTree } from "../common/call_tree";
import { clamp } from "../common/columns";
import { formatMoment } from "../common/format";
import { type Address, oneOf, type Place, Specificity } from "../view/address";
import { FunctionView } from "../view/function_view";
import {
  type Range,
  readEvent,
  readProcess,
  readRange,
  readSpan,
  readThread,
  writeRange,
  writeSpan,
} from "./link_parts";
import { lengthOf, type Recording, type Span } from "./recording";
import { type Choice, plainStacks, type Stacks, stacksByProcess, sumWeights } from "./weights";

const SHORTEST_RANGE_NS = 1000;
const SPAN_MARGIN = 0.25;

export interface RecordingState extends Choice {
  span: Span | null;
  /** The flame graph has a level of processes. */
  byProcess: boolean;
}

type Reader<Value> = (text: string, recording: Recording) => Value | string;

export class RecordingView extends FunctionView {
  /** Where a link to a moment leads. The timeline sets `reveal`. */
  readonly timeline: Place = { name: "timeline", reveal: () => {} };
  /** Those with samples, waits or slices. */
  readonly processes: number[];
  private known?: { version: number; state: RecordingState };
  private readonly readParts = new Map<string, { text: string; value: unknown }>();
  private readonly sums = new Map<Stacks, { key: string; weights: WeightedTree }>();
  private readonly plainStacks: Stacks;
  private processStacks?: Stacks;

  constructor(
    address: Address,
    readonly recording: Recording,
  ) {
    super(address, recording.tree);
    this.plainStacks = plainStacks(recording);
    const { threads } = recording.data;
    this.processes = [
      ...new Set(recording.threadsWithWork().map((index) => threads[index].process)),
    ];
    this.defineParts();
    this.defineFunctionParts();
  }

  get state(): RecordingState {
    const { version } = this.address;
    if (this.known?.version !== version) this.known = { version, state: this.readState() };
    return this.known.state;
  }

  get length(): number {
    return this.state.end - this.state.start;
  }

  get isZoomed(): boolean {
    return this.length < this.recording.end - this.recording.start;
  }

  weights(): WeightedTree {
    return this.sum(this.plainStacks);
  }

  override flameWeights(): WeightedTree {
    if (!this.state.byProcess) return this.weights();
    this.processStacks ??= stacksByProcess(this.recording);
    return this.sum(this.processStacks);
  }

  caption(): string {
    const { start, end, thread, process, event, offCpu, slowOnly } = this.state;
    const { threads, processes } = this.recording.data;
    const what = offCpu ? "Time off the CPU" : (this.recording.events[event]?.name ?? "Samples");
    const who = threads[thread ?? -1]?.label ?? processes[process ?? -1]?.label ?? "all threads";
    const moment = (ns: number) => formatMoment(ns, this.length / 100, end);
    const when = this.isZoomed ? `${moment(start)} to ${moment(end)}` : "whole recording";
    return [what, who, when, slowOnly && "within slow spans"].filter(Boolean).join(" · ");
  }

  showRange(start: number, end: number, gesture?: string): void {
    const [range, { span }] = [this.fitted(start, end), this.state];
    const isWhole = range.end - range.start >= this.recording.end - this.recording.start;
    // A span that is named loosely, or without a range, would choose the range itself.
    const named = this.address.get("span");
    const exact = span && (this.isExact(span) ? named : writeSpan(span, this.recording));
    this.address.set({ range: isWhole && !span ? null : writeRange(range), span: exact }, gesture);
  }

  showAll(): void {
    this.address.set({ range: null, span: null });
  }

  showSpan(span: Span): void {
    this.address.set({ range: null, span: writeSpan(span, this.recording) });
  }

  pan(ns: number): void {
    this.showRange(this.state.start + ns, this.state.end + ns, "move");
  }

  zoom(wanted: number, pivot = this.state.start + this.length / 2): void {
    const { start, end } = this.state;
    const factor = Math.max(wanted, SHORTEST_RANGE_NS / this.length);
    this.showRange(pivot - (pivot - start) * factor, pivot + (end - pivot) * factor, "move");
  }

  private fitted(from: number, to: number): Range {
    const whole = this.recording;
    const length = Math.round(
      Math.min(whole.end - whole.start, Math.max(SHORTEST_RANGE_NS, to - from)),
    );
    const start = clamp(Math.round((from + to - length) / 2), whole.start, whole.end - length);
    return { start, end: start + length };
  }

  private isExact(span: Span): boolean {
    return Boolean(this.address.get("span")?.startsWith(`${span.name}@`));
  }

  private sum(stacks: Stacks): WeightedTree {
    const { span: _, byProcess: __, ...choice } = this.state;
    const key = Object.values(choice).join();
    let known = this.sums.get(stacks);
    if (known?.key !== key) {
      known = { key, weights: sumWeights(this.recording, stacks, choice) };
      this.sums.set(stacks, known);
    }
    return known.weights;
  }

  /** A part's value. It is kept, since finding a span takes a pass over all of them. */
  private read<Value>(name: string, reader: Reader<Value>): Value | null {
    const text = this.address.get(name);
    if (text === null) return null;
    if (this.readParts.get(name)?.text !== text) {
      this.readParts.set(name, { text, value: reader(text, this.recording) });
    }
    const value = this.readParts.get(name)?.value;
    return typeof value === "string" ? null : (value as Value);
  }

  private readState(): RecordingState {
    const { address, recording } = this;
    const span = this.read("span", readSpan);
    let range: Range | null = this.read("range", readRange);
    if (span && !(range && this.isExact(span))) {
      const margin = lengthOf(span) * SPAN_MARGIN;
      range = { start: span.start - margin, end: span.end + margin };
    }
    const [thread, process] = [this.read("thread", readThread), this.read("process", readProcess)];
    const showsSeveral = thread === null && process === null && this.processes.length > 1;
    return {
      ...this.fitted((range ?? recording).start, (range ?? recording).end),
      span,
      thread,
      process,
      event: this.read("event", readEvent) ?? 0,
      offCpu:
        recording.waits.size > 0 &&
        (address.get("flame") === "off-cpu" || !recording.events.length),
      slowOnly: address.get("slow") === "1",
      withInactive: address.get("inactive") === "1",
      byProcess: showsSeveral && address.get("processes") !== "0",
    };
  }

  private defineParts(): void {
    const { address, recording } = this;
    const checkWith =
      <Value>(reader: Reader<Value>) =>
      (text: string) => {
        const value = reader(text, recording);
        return typeof value === "string" ? value : undefined;
      };
    const { hasWallClock, threads } = recording.data;
    const moment = { place: this.timeline, specificity: Specificity.moment };
    const filter = {
      place: hasWallClock ? this.timeline : this.flame,
      specificity: Specificity.filter,
    };
    const setting = { place: this.flame, specificity: Specificity.setting };
    const onOrOff = oneOf("0", "1");
    const noClock = () => "this input has no timeline";
    address.define("range", { ...moment, check: hasWallClock ? checkWith(readRange) : noClock });
    address.define("span", { ...moment, check: hasWallClock ? checkWith(readSpan) : noClock });
    address.define("process", { ...setting, check: checkWith(readProcess) });
    address.define("thread", {
      ...filter,
      check: (text) => {
        const [thread, { process }] = [readThread(text, recording), this.state];
        if (typeof thread === "string") return thread;
        return process === null || threads[thread].process === process
          ? undefined
          : "it is in another process";
      },
    });
    address.define("event", { ...setting, check: checkWith(readEvent) });
    address.define("flame", {
      ...setting,
      check: recording.waits.size ? oneOf("off-cpu") : () => "no time off the CPU was recorded",
    });
    address.define("slow", {
      ...setting,
      check: (text) =>
        text === "1" && !recording.slowSpans.length ? "no span is slow" : onOrOff(text),
    });
    address.define("inactive", { ...setting, check: onOrOff });
    address.define("processes", { ...setting, check: onOrOff });
  }
}
