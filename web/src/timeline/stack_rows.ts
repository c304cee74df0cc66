// A thread's stacks over time. Each pixel shows one of its samples or waits.

import type { CallTree } from "../common/call_tree";
import { clamp } from "../common/columns";
import { formatDuration } from "../common/format";
import type { Painter } from "../common/painter";
import type { Recording, Samples, Waits } from "../recording/recording";
import type { TimeScale } from "../recording/stretches";
import { lengthAndStart, paintBox } from "./box_row";
import { Calls } from "./calls";
import type { Row, Scene, Target } from "./track";

export const STACK_ROW = 17;
const MAX_STACK_ROWS = 18;
const SHARED_ROWS = 2;
const ITEMS_TRIED = 32; // in one pixel, for one that shows active work
const DEPTH_PROBES = 500;

interface Box {
  node: number;
  /** The first that it shows. */
  item: number;
  left: number;
  right: number;
}

export class StackRows {
  private readonly tree: CallTree;
  private readonly calls: Calls;
  private readonly isKernel: Uint8Array;
  private hidden = new Set<number>();
  private count = 0;
  private laidOut?: { scale: TimeScale; boxes: Box[][] };

  constructor(
    private readonly recording: Recording,
    samples: Samples,
    private readonly waits: Waits,
  ) {
    this.tree = recording.tree;
    this.isKernel = this.tree.framesWhere(({ kind }) => kind === "kernel");
    this.calls = new Calls(this.tree, samples, waits);
    if (this.calls.times.count) this.chooseRows(samples);
  }

  /** As many as hold something at this scale. */
  rows(top: number, range: TimeScale): Row[] {
    const used = this.boxes(range).filter((boxes) => boxes.length);
    return used.map((_, depth) => {
      const y = top + depth * STACK_ROW;
      return {
        y,
        height: STACK_ROW,
        paint: (painter, scene) => this.paint(painter, scene, depth, y),
        targetAt: (x, scale) => {
          const box = this.boxes(scale)[depth].find(({ left, right }) => left <= x && x < right);
          return box ? this.describe(box.item, box.node, scale) : null;
        },
      };
    });
  }

  /** The innermost function, or the wait, at a pixel. */
  innermostAt(x: number, scale: TimeScale): Target | null {
    const item = this.shownAt(Math.floor(x), scale);
    return item < 0 ? null : this.describe(item, this.calls.stack[item], scale);
  }

  /** A stack's nodes without the kernel's inner calls, which would triple the track's height. */
  private outline(stack: number): number[] {
    const { tree, isKernel } = this;
    if (tree.frameOf(stack).kind === "idle") return [];
    const path = tree.path(stack);
    if (isKernel[tree.frame[path[0]]]) return path;
    return path.filter((node) => node === stack || !isKernel[tree.frame[node]]);
  }

  /** Chooses the rows from some of the stacks. Most outer calls that they all share get none. */
  private chooseRows(samples: Samples): void {
    const probe = (stacks: Int32Array) => {
      const step = Math.ceil(stacks.length / DEPTH_PROBES);
      return Array.from(
        stacks.filter((_, i) => i % step === 0),
        (node) => this.outline(node),
      );
    };
    const active = samples.stack.filter((node) => this.tree.active[node]);
    const paths = [...probe(active), ...probe(this.waits.stack).filter((path) => path.length > 1)];
    const counts = new Map<number, number>();
    for (const node of paths.flat()) counts.set(node, (counts.get(node) ?? 0) + 1);
    const shared = [...counts].filter(([, n]) => n >= 0.99 * paths.length).map(([node]) => node);
    this.hidden = new Set(shared.sort((a, b) => a - b).slice(0, -SHARED_ROWS));
    const depthOf = (path: number[]) => path.filter((node) => !this.hidden.has(node)).length;
    const usual = paths.map(depthOf).sort((a, b) => a - b)[Math.floor(0.97 * paths.length)] ?? 0;
    const rare = this.stacksInSlowSpans().map((stack) => depthOf(this.outline(stack)));
    this.count = clamp(Math.max(usual, ...rare), 2, MAX_STACK_ROWS);
  }

  /** These are rare, and yet what the reader came for. */
  private stacksInSlowSpans(): number[] {
    const { times, stack } = this.calls;
    const middles = this.recording.slowSpans
      .slice(0, DEPTH_PROBES)
      .map(({ start, end }) => (start + end) / 2);
    return middles.map((time) => stack[times.firstIn(time, time)]).filter(Boolean);
  }

  /** The nodes to draw, one to a row. The innermost two are always among them. */
  private nodesOf(stack: number): number[] {
    const path = this.outline(stack).filter((node) => node === stack || !this.hidden.has(node));
    path.splice(this.count - 2, Math.max(0, path.length - this.count));
    return path;
  }

  /** What lies at a pixel's middle, unless that is idle and there is work in the pixel; or -1. */
  private shownAt(x: number, scale: TimeScale): number {
    const { times, stack, wait } = this.calls;
    const [middle, to] = [scale.time(x + 0.5), scale.time(x + 1)];
    const centre = times.firstIn(middle, middle);
    if (centre >= 0 && (wait[centre] >= 0 || this.tree.active[stack[centre]])) return centre;
    const first = times.firstIn(scale.time(x), to);
    for (let i = first; i >= 0 && i < first + ITEMS_TRIED && times.start[i] < to; i++) {
      if (this.tree.active[stack[i]]) return i;
    }
    return centre >= 0 ? centre : first;
  }

  private boxes(scale: TimeScale): Box[][] {
    if (this.laidOut?.scale === scale) return this.laidOut.boxes;
    const { calls } = this;
    const boxes = Array.from({ length: this.count }, (): Box[] => []);
    let [before, reached, nodes] = [-1, 0, [] as number[]];
    for (let x = 0; x < scale.width; x++) {
      const item = this.shownAt(x, scale);
      if (item < 0) continue;
      if (calls.stack[item] !== calls.stack[before]) nodes = this.nodesOf(calls.stack[item]);
      const lasting = calls.lasting(before, item);
      for (let depth = 0; depth < nodes.length; depth++) {
        const [node, last] = [nodes[depth], boxes[depth].at(-1)];
        const goesOn = item === before || (node <= lasting && !calls.isWaitItself(item, node));
        if (goesOn && last?.node === node && last.right === reached) last.right = x + 1;
        else boxes[depth].push({ node, item, left: x, right: x + 1 });
      }
      before = item;
      reached = x + 1;
    }
    this.laidOut = { scale, boxes };
    return boxes;
  }

  private paint(painter: Painter, { scale, matches }: Scene, depth: number, y: number): void {
    const { tree } = this;
    const colors = painter.palette.frameColors(tree.frames);
    const searched = ["frame-dimmed", "match"].map((name) => painter.palette.color(name));
    for (const { node, left, right } of this.boxes(scale)[depth]) {
      const frame = tree.frame[node];
      const color = matches ? searched[matches[frame]] : colors[frame];
      paintBox(painter, color, tree.frames[frame].name, left, y, right - left, STACK_ROW);
    }
  }

  private describe(item: number, node: number, scale: TimeScale): Target {
    const { name: title, place } = this.tree.frameOf(node);
    const [start, end] = this.calls.extent(item, node);
    const caller = this.tree.parent[node];
    if (!this.calls.isWaitItself(item, node)) {
      const when = `About ${formatDuration(end - start)}, from ${scale.moment(start)}`;
      return {
        title,
        lines: [when, this.callers(caller, "Called by"), place],
        range: [start, end],
      };
    }
    const wait = this.calls.wait[item];
    const { waker = [], wakerStack = [], times } = this.waits;
    const wokenBy = this.recording.data.threads[waker[wait]];
    const lines = [
      lengthAndStart(times.start[wait], times.end[wait], scale),
      this.callers(caller, "In"),
    ];
    if (wokenBy) lines.push(`Woken by ${wokenBy.label}`, this.callers(wakerStack[wait], "from"));
    return { title, lines, range: [start, end] };
  }

  /** The innermost few functions of a stack, the program's own if it has any. */
  private callers(stack: number, introduction: string): string {
    const frames = this.tree.path(stack).map((node) => this.tree.frameOf(node));
    const own = frames.filter(({ kind }) => kind !== "kernel");
    const names = (own.length ? own : frames).slice(-3).map(({ name }) => name);
    return names.length ? `${introduction} ${names.reverse().join(" ← ")}` : "";
  }
}
