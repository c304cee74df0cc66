// The whole recording in one strip, with the part that the timeline shows. Dragging it pans.

import { element, labelled } from "../common/dom";
import { type Painter, paint } from "../common/painter";
import type { RecordingView } from "../recording/recording_view";
import { type Coverage, TimeScale } from "../recording/stretches";

const HEIGHT = 30;
const BUCKETS = 600;

export class Overview {
  private readonly canvas = labelled(
    element("canvas", "overview"),
    "Activity over the whole recording",
  );
  readonly element = element(
    "div",
    "track",
    element("div", "track-label", element("small", "", "Whole recording")),
    this.canvas,
  );
  private readonly activity = new Float64Array(BUCKETS);
  private readonly slow: [start: number, end: number][];

  constructor(
    private readonly view: RecordingView,
    work: Coverage[],
  ) {
    const { recording } = view;
    for (const coverage of work) {
      coverage.shares(this.scale(BUCKETS)).forEach((share, bucket) => {
        this.activity[bucket] += share;
      });
    }
    const longTasks = [...recording.slices].flatMap(([thread, rows]) =>
      rows.flatMap((row) => row.long.map((index) => recording.slice(thread, row, index))),
    );
    this.slow = [...recording.slowSpans, ...longTasks].map(({ start, end }) => [start, end]);
    const centreOn = (event: PointerEvent) => {
      if (!(event.buttons & 1)) return;
      this.canvas.setPointerCapture(event.pointerId);
      const time = this.scale(this.canvas.clientWidth).time(event.offsetX);
      view.pan(time - (view.state.start + view.length / 2));
    };
    this.canvas.setAttribute("role", "img");
    this.canvas.addEventListener("pointerdown", centreOn);
    this.canvas.addEventListener("pointermove", centreOn);
  }

  draw(pixels: number): void {
    paint(this.canvas, pixels, HEIGHT, (painter) => this.paint(painter, pixels));
  }

  private paint(painter: Painter, pixels: number): void {
    const { state, isZoomed } = this.view;
    const scale = this.scale(pixels);
    const [left, width] = scale.extent(state.start, state.end, 3);
    if (isZoomed) painter.fill(painter.palette.color("selection"), left, 0, width, HEIGHT);
    const peak = Math.max(...this.activity) || 1;
    const heights = new Float64Array(pixels).map(
      (_, x) => ((HEIGHT - 8) * this.activity[Math.floor((x / pixels) * BUCKETS)]) / peak,
    );
    painter.bars(painter.palette.color("overview"), HEIGHT, heights);
    for (const [start, end] of this.slow) {
      const [x, spanWidth] = scale.extent(start, end, 3);
      painter.fill(painter.palette.color("alert"), x, 1, spanWidth - 1, 4);
    }
    for (const x of isZoomed ? [left, left + width - 1] : []) {
      painter.fill(painter.palette.color("accent"), x, 0, 1, HEIGHT);
    }
  }

  private scale(width: number): TimeScale {
    return new TimeScale(this.view.recording.start, this.view.recording.end, width);
  }
}
