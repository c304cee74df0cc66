// One row of the timeline: a label, and a canvas on the shared time axis.

import type { FrameSet } from "../common/call_tree";
import { element, setText } from "../common/dom";
import { formatDuration, formatMoment } from "../common/format";
import { type Painter, paint } from "../common/painter";
import type { Tip } from "../common/tooltip";
import type { Span } from "../recording/recording";
import type { TimeScale } from "../recording/stretches";

/** What the pointer or the keyboard's cursor is on. */
export interface Target extends Tip {
  /** The time that it covers, to which a click zooms. A reading of a chart has none. */
  range?: [start: number, end: number];
  /** What a click selects. */
  span?: Span;
}

/** What every track is drawn with. */
export interface Scene {
  scale: TimeScale;
  span: Span | null;
  search: string;
  matches: FrameSet | null;
}

/** A band of a track that holds one thing at each time. */
export interface Row {
  y: number;
  height: number;
  paint(painter: Painter, scene: Scene): void;
  /** `reach` is how many pixels away a thin thing still counts. */
  targetAt(x: number, scale: TimeScale, reach: number): Target | null;
  /** A time within the nearest thing that lies wholly after `time`, or before it. */
  beyond?(time: number, direction: 1 | -1): number | undefined;
}

export class Track {
  readonly canvas = element("canvas");
  readonly detail: HTMLElement;
  readonly label: HTMLElement;
  readonly element: HTMLElement;
  rows: Row[] = [];
  height = 0;

  constructor(
    readonly title: string,
    detail: string,
    labelTag: "div" | "button" = "div",
  ) {
    this.detail = element("small", "", detail);
    this.label = element(labelTag, "track-label", element("span", "", title), this.detail);
    this.label.title = `${title} ${detail}`;
    this.element = element("div", "track", this.label, this.canvas);
  }

  setRows(rows: Row[], height: number): void {
    this.rows = rows;
    this.height = height;
    this.canvas.style.height = `${height}px`;
  }

  draw(scene: Scene): void {
    const { scale } = scene;
    paint(this.canvas, scale.width, this.height, (painter) => {
      for (const time of scale.ticks().times) {
        painter.fill(painter.palette.color("grid"), Math.round(scale.x(time)), 0, 1, this.height);
      }
      for (const row of this.rows) row.paint(painter, scene);
    });
  }

  rowAt(y: number): Row | undefined {
    return this.rows.find((row) => row.y <= y && y < row.y + row.height);
  }
}

const RULER_HEIGHT = 22;

export function rulerTrack(): Track {
  const track = new Track("", "");
  function paintTicks(painter: Painter, { scale }: Scene): void {
    const { step, times } = scale.ticks();
    setText(track.detail, `${formatDuration(scale.end - scale.start)} shown`);
    for (const time of times.filter((each) => scale.x(each) < scale.width - 50)) {
      const text = formatMoment(time, step, scale.end);
      painter.text("muted", text, scale.x(time) + 5, RULER_HEIGHT / 2);
    }
  }
  track.setRows(
    [{ y: 0, height: RULER_HEIGHT, paint: paintTicks, targetAt: () => null }],
    RULER_HEIGHT,
  );
  return track;
}
