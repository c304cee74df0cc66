// Stretches of time, and the scale that puts them on pixels.

import { clamp, countBelow, countBelowFrom, runningSum } from "../common/columns";
import { formatMoment } from "../common/format";
import type { PackedStretches } from "./data";

export class TimeScale {
  readonly nsPerPixel: number;

  constructor(
    readonly start: number,
    readonly end: number,
    readonly width: number,
  ) {
    this.nsPerPixel = (end - start) / width;
  }

  time(x: number): number {
    return this.start + x * this.nsPerPixel;
  }

  x(time: number): number {
    return (time - this.start) / this.nsPerPixel;
  }

  /** The visible part of a stretch, widened so that it cannot vanish. */
  extent(start: number, end: number, minimumWidth = 1): [x: number, width: number] {
    const left = clamp(Math.round(this.x(start)), 0, this.width - 1);
    return [left, Math.max(minimumWidth, Math.min(this.width, Math.round(this.x(end))) - left)];
  }

  /** With the digits that tell pixels apart, or stretches of `lengthNs`. */
  moment(time: number, lengthNs = Infinity): string {
    return formatMoment(time, Math.min(this.nsPerPixel, lengthNs / 10 || Infinity), this.end);
  }

  /** Round times about 110 pixels apart. */
  ticks(): { step: number; times: number[] } {
    const power = 10 ** Math.floor(Math.log10(110 * this.nsPerPixel));
    const step = power * ([1, 2, 5].find((n) => n * power >= 90 * this.nsPerPixel) ?? 10);
    const times = [];
    for (let n = Math.ceil(this.start / step); n * step < this.end; n++) times.push(n * step);
    return { step, times };
  }
}

/** They are in order and do not overlap. */
export class Stretches {
  constructor(
    readonly start: Float64Array,
    readonly end: Float64Array,
  ) {}

  static unpack({ steps, length }: PackedStretches): Stretches {
    const start = runningSum(steps);
    return new Stretches(
      start,
      start.map((time, i) => time + length[i]),
    );
  }

  get count(): number {
    return this.start.length;
  }

  /** The first stretch that touches the range, or -1. */
  firstIn(from: number, to: number): number {
    const index = countBelow(this.end, from);
    return index < this.count && this.start[index] <= to ? index : -1;
  }

  /** The stretch at a time, or else the first within `reach` of it, or -1. */
  near(time: number, reach: number): number {
    const exact = this.firstIn(time, time);
    return exact >= 0 ? exact : this.firstIn(time - reach, time + reach);
  }

  /** Visits each stretch, with the time that it spends in the range. */
  forEachIn(from: number, to: number, visit: (index: number, ns: number) => void): void {
    for (let i = countBelow(this.end, from); i < this.count && this.start[i] < to; i++) {
      visit(i, Math.min(to, this.end[i]) - Math.max(from, this.start[i]));
    }
  }
}

/** How much of any range the chosen stretches cover, without visiting them. */
export class Coverage {
  private readonly before: Float64Array;

  constructor(
    private readonly stretches: Stretches,
    isChosen: (index: number) => boolean = () => true,
  ) {
    const { start, end, count } = stretches;
    this.before = new Float64Array(count + 1);
    for (let i = 0; i < count; i++) {
      this.before[i + 1] = this.before[i] + (isChosen(i) ? end[i] - start[i] : 0);
    }
  }

  within(from: number, to: number): number {
    return this.until(to) - this.until(from);
  }

  /** For each pixel, the share of its time. */
  shares(scale: TimeScale): Float32Array {
    const shares = new Float32Array(scale.width);
    if (!this.before[this.stretches.count]) return shares;
    const { start } = this.stretches;
    let begun = countBelow(start, scale.start);
    for (let x = 0, before = this.until(scale.start); x < scale.width; x++) {
      const time = scale.time(x + 1);
      begun = countBelowFrom(start, time, begun);
      const after = this.until(time, begun);
      shares[x] = (after - before) / scale.nsPerPixel;
      before = after;
    }
    return shares;
  }

  private until(time: number, begun = countBelow(this.stretches.start, time)): number {
    const last = begun - 1;
    if (last < 0) return 0;
    const overhang = Math.max(0, this.stretches.end[last] - time);
    return Math.max(this.before[last], this.before[last + 1] - overhang);
  }
}
