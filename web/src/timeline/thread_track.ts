// One thread: how busy it was and, when opened, its slices and its stacks over time.

import { countBelow } from "../common/columns";
import type { Painter } from "../common/painter";
import type { Recording, Samples, SliceRow, Waits } from "../recording/recording";
import { Coverage, type TimeScale } from "../recording/stretches";
import { boxRow, spanBoxes } from "./box_row";
import { STACK_ROW, StackRows } from "./stack_rows";
import { type Row, type Scene, Track } from "./track";

const BUSY_HEIGHT = 36;
const MAX_SLICE_ROWS = 200; // browsers refuse a much taller canvas
const ROW_NEEDS_WIDTH = 3; // hairlines alone are not worth the height
const GAP = 5;

/** When a thread was at work. A slice says so exactly, where samples may cover only a part. */
export function workOf(recording: Recording, event: number, thread: number): Coverage {
  const { times, stack } = recording.samplesOf(event, thread);
  const outermost = recording.slices.get(thread)?.[0];
  if (outermost && !recording.events[event]?.isSlices) return new Coverage(outermost.times);
  const works = recording.tree.framesWhere(({ kind }) => kind !== "idle" && kind !== "off-cpu");
  return new Coverage(times, (i) => works[recording.tree.frame[stack[i]]] === 1);
}

export class ThreadTrack extends Track {
  /** Whether the reader opened or closed it. Until then, the timeline decides. */
  isOpenByChoice?: boolean;
  private isOpen?: boolean;
  private readonly samples: Samples;
  private readonly waits: Waits;
  private readonly slices: SliceRow[];
  private stacks?: StackRows;
  private waiting?: { any: Coverage; forCpu: Coverage };

  constructor(
    private readonly recording: Recording,
    private readonly event: number,
    private readonly thread: number,
    private readonly work: Coverage,
    onToggle: () => void,
  ) {
    const { name, detail } = recording.data.threads[thread];
    super(name, detail, "button");
    this.samples = recording.samplesOf(event, thread);
    this.waits = recording.waitsOf(thread);
    this.slices = recording.slices.get(thread) ?? [];
    this.label.addEventListener("click", () => {
      this.isOpenByChoice = !this.isOpen;
      onToggle();
    });
  }

  /** An open track has the rows that hold something at this scale. */
  layOut(isOpen: boolean, scale: TimeScale): void {
    this.isOpen = isOpen;
    this.label.setAttribute("aria-expanded", String(isOpen));
    const showsSlices = this.recording.events[this.event]?.isSlices;
    const hasStacks = this.samples.times.count + this.waits.times.count > 0 && !showsSlices;
    const rows: Row[] = [this.busyRow(hasStacks)];
    const bottom = () => rows[rows.length - 1].y + rows[rows.length - 1].height;
    for (const row of isOpen ? this.visibleSlices(scale) : []) {
      rows.push(this.sliceRow(row, bottom(), STACK_ROW));
    }
    if (isOpen && hasStacks) {
      rows.push(...this.stackRows().rows(bottom() + (rows.length > 1 ? GAP : 0), scale));
    }
    this.setRows(rows, bottom() + (rows.length > 1 ? GAP : 0));
  }

  /** Down to one row below the last with a wide slice. Zooming in shows the deeper ones. */
  private visibleSlices(scale: TimeScale): SliceRow[] {
    const hasWide = ({ times }: SliceRow) => {
      const least = ROW_NEEDS_WIDTH * scale.nsPerPixel;
      for (let i = countBelow(times.end, scale.start); times.start[i] <= scale.end; i++) {
        if (times.end[i] - times.start[i] >= least) return true;
      }
      return false;
    };
    const rows = this.slices.slice(0, MAX_SLICE_ROWS);
    const wanted = rows.slice(0, rows.map(hasWide).lastIndexOf(true) + 2);
    return wanted.filter(({ times }) => times.firstIn(scale.start, scale.end) >= 0);
  }

  private stackRows(): StackRows {
    this.stacks ??= new StackRows(this.recording, this.samples, this.waits);
    return this.stacks;
  }

  private sliceRow(row: SliceRow, y: number, height: number): Row {
    const { recording, thread } = this;
    const long = { indexes: row.long, meaning: "A long task" };
    return boxRow(
      y,
      height,
      spanBoxes(recording, row.times, (i) => recording.slice(thread, row, i), long),
    );
  }

  private busyRow(hasStacks: boolean): Row {
    const outermost = this.slices.length ? this.sliceRow(this.slices[0], 0, BUSY_HEIGHT) : null;
    return {
      y: 0,
      height: BUSY_HEIGHT,
      paint: (painter, scene) => this.paintBusy(painter, scene),
      targetAt: (x, scale, reach) =>
        outermost?.targetAt(x, scale, reach) ??
        (hasStacks ? this.stackRows().innermostAt(x, scale) : null),
    };
  }

  private paintBusy(painter: Painter, { scale }: Scene): void {
    const { times, stack } = this.waits;
    this.waiting ??= {
      any: new Coverage(times),
      forCpu: new Coverage(
        times,
        (i) => this.recording.tree.frameOf(stack[i]).kind === "preempted",
      ),
    };
    const [worked, waited, queued] = [this.work, this.waiting.any, this.waiting.forCpu].map(
      (each) => each.shares(scale),
    );
    const [floor, tallest] = [BUSY_HEIGHT - 5, BUSY_HEIGHT - 12];
    // Between its first and last wait, a thread is known to have run whenever it did not wait.
    const [first, last] = [scale.x(times.start[0]), scale.x(times.end[times.count - 1])];
    const ran = waited.map(
      (off, x) => Math.min(first <= x && x + 1 <= last ? 1 : worked[x], 1 - off) * tallest,
    );
    if (queued.some(Boolean)) {
      painter.bars(
        painter.palette.color("frame-preempted"),
        floor,
        ran.map((height, x) => height + queued[x] * tallest),
      );
    }
    painter.bars(painter.palette.color("busy"), floor, ran);
  }
}
