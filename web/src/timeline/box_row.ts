// A row of boxes, one for each stretch of time. Neighbours are never joined.

import { countBelow, countBelowFrom } from "../common/columns";
import { formatDuration } from "../common/format";
import { LABELLED_WIDTH, type Painter } from "../common/painter";
import { type Color, TRANSPARENT, withOpacity } from "../common/palette";
import { isSameSpan, lengthOf, type Recording, type Span } from "../recording/recording";
import type { Stretches, TimeScale } from "../recording/stretches";
import type { Row, Scene, Target } from "./track";

const STANDING_OUT_WIDTH = 3;
const STRIPE_OPACITY = 0.6;

export interface Boxes {
  times: Stretches;
  /** The indexes, in order, of those that a crowd of others must not hide. */
  standingOut?: number[];
  /** In pixels. Thinner ones are left out, and the others cover what is drawn below them. */
  thinnestDrawn?: number;
  color(painter: Painter, index: number, scene: Scene): Color;
  label(index: number): string;
  target(index: number, scale: TimeScale): Target;
  isSelected?(index: number, span: Span): boolean;
}

/** A box of one pixel has no room for a gap, so a crowd of them is striped. */
export function paintBox(
  painter: Painter,
  color: Color,
  label: string,
  x: number,
  y: number,
  width: number,
  height: number,
): void {
  const isStripe = width === 1 && x % 2 === 1;
  painter.box(isStripe ? withOpacity(color, STRIPE_OPACITY) : color, label, x, y, width, height);
}

export function lengthAndStart(start: number, end: number, scale: TimeScale): string {
  return `${formatDuration(end - start)}, from ${scale.moment(start, end - start)}`;
}

export function boxRow(y: number, height: number, boxes: Boxes): Row {
  const { times, standingOut = [], thinnestDrawn = 0 } = boxes;

  function paintOne(painter: Painter, scene: Scene, index: number, minimumWidth: number): number {
    const [x, width] = scene.scale.extent(times.start[index], times.end[index], minimumWidth);
    if (times.end[index] - times.start[index] < thinnestDrawn * scene.scale.nsPerPixel)
      return x + width;
    if (thinnestDrawn) painter.fill(TRANSPARENT, x - 1, y, width + 2, height);
    const label = width < LABELLED_WIDTH ? "" : boxes.label(index);
    paintBox(painter, boxes.color(painter, index, scene), label, x, y, width, height);
    return x + width;
  }

  function paint(painter: Painter, scene: Scene): void {
    const { scale, span } = scene;
    const first = countBelow(times.end, scale.start);
    let index = first;
    while (index < times.count && times.start[index] <= scale.end) {
      const right = paintOne(painter, scene, index, 1);
      index = Math.max(index + 1, countBelowFrom(times.end, scale.time(right), index));
    }
    for (let i = countBelow(standingOut, first), right = -1; i < standingOut.length; i++) {
      const each = standingOut[i];
      if (times.start[each] > scale.end) break;
      if (scale.x(times.end[each]) >= right)
        right = paintOne(painter, scene, each, STANDING_OUT_WIDTH);
    }
    if (!span || span.end < scale.start || span.start > scale.end) return;
    for (let i = countBelow(times.start, span.start); times.start[i] === span.start; i++) {
      const [x, width] = scale.extent(span.start, span.end, STANDING_OUT_WIDTH);
      if (boxes.isSelected?.(i, span)) painter.outline(x, y, width, height);
    }
  }

  function targetAt(x: number, scale: TimeScale, reach: number): Target | null {
    const [time, reachNs] = [scale.time(x), reach * scale.nsPerPixel];
    const thin = standingOut[countBelow(standingOut, countBelow(times.end, time - reachNs))];
    const isThin = times.end[thin] - times.start[thin] < 2 * reachNs;
    const index = isThin && times.start[thin] <= time + reachNs ? thin : times.near(time, reachNs);
    return index < 0
      ? null
      : { range: [times.start[index], times.end[index]], ...boxes.target(index, scale) };
  }

  function beyond(time: number, direction: 1 | -1): number | undefined {
    const index = direction > 0 ? countBelow(times.start, time) : countBelow(times.end, time) - 1;
    return index in times.start ? (times.start[index] + times.end[index]) / 2 : undefined;
  }

  return { y, height, paint, targetAt, beyond };
}

/** Spans or slices, which have a name, a length and `args`, and can be selected. */
export function spanBoxes(
  recording: Recording,
  times: Stretches,
  spanAt: (index: number) => Span,
  slow: { indexes: number[]; meaning: string },
): Boxes {
  return {
    times,
    standingOut: slow.indexes,
    color(painter, index, { search }) {
      const span = spanAt(index);
      if (search && span.name.toLowerCase().includes(search)) return painter.palette.color("match");
      if (span.slow) return painter.palette.color("slower");
      return search ? painter.palette.color("frame-dimmed") : painter.palette.hue(span.name);
    },
    label: (index) => `${spanAt(index).name} · ${formatDuration(lengthOf(spanAt(index)))}`,
    target(index, scale) {
      const span = spanAt(index);
      const when = lengthAndStart(span.start, span.end, scale);
      return {
        title: span.name,
        lines: [when, span.slow && slow.meaning, ...recording.argsLines(span.args)],
        span,
      };
    },
    isSelected: (index, span) => isSameSpan(span, spanAt(index)),
  };
}
