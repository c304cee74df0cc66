// A usage chart: series that share a unit, over the timeline's range.

import { countBelow, runningSum } from "../common/columns";
import { element } from "../common/dom";
import { formatAmount, threeDigits } from "../common/format";
import type { Painter } from "../common/painter";
import { withOpacity } from "../common/palette";
import type { Chart } from "../recording/data";
import type { TimeScale } from "../recording/stretches";
import { type Scene, type Target, Track } from "./track";

const HEIGHT = 48;
const COLORS = 6;
const AREA_OPACITY = 0.1;
const MAX_TIP_LINES = 12;

interface Series {
  name: string;
  time: Float64Array;
  value: number[];
}

/** Visits each pixel with its lowest and highest value. A value holds until the next. */
function forEachPixel(
  { time, value }: Series,
  scale: TimeScale,
  visit: (x: number, low: number, high: number) => void,
): void {
  let next = countBelow(time, scale.start);
  for (let x = 0; x < scale.width; x++) {
    let low = next ? value[next - 1] : Infinity;
    let high = next ? low : -Infinity;
    for (const until = scale.time(x + 1); next < time.length && time[next] < until; next++) {
      low = Math.min(low, value[next]);
      high = Math.max(high, value[next]);
    }
    if (next) visit(x, low, high);
  }
}

export function chartTrack({ title, unit, series: packed }: Chart): Track {
  const series = packed.map(({ name, steps, value }) => ({ name, time: runningSum(steps), value }));
  const extreme = (pick: (a: number, b: number) => number, first: number) =>
    series.reduce((found, { value }) => value.reduce((a, b) => pick(a, b), found), first);
  const [low, high] = [extreme(Math.min, 0), extreme(Math.max, unit === "%" ? 100 : 0)];
  const y = (level: number) =>
    Math.round(HEIGHT - 2 - ((level - low) * (HEIGHT - 7)) / (high - low || 1));

  function paint(painter: Painter, { scale }: Scene): void {
    const { palette } = painter;
    const heights = new Float64Array(scale.width);
    for (const each of series) {
      forEachPixel(each, scale, (x, _, most) => {
        heights[x] = Math.max(heights[x], HEIGHT - y(most));
      });
    }
    painter.bars(withOpacity(palette.color("series-0"), AREA_OPACITY), HEIGHT, heights);
    series.forEach((each, index) => {
      const color = palette.color(`series-${index % COLORS}`);
      forEachPixel(each, scale, (x, least, most) =>
        painter.fill(color, x, y(most), 1, y(least) - y(most) + 1),
      );
    });
  }

  function targetAt(x: number, scale: TimeScale): Target | null {
    const time = scale.time(x);
    const readings = series
      .map((each) => ({ name: each.name, value: each.value[countBelow(each.time, time) - 1] }))
      .filter(({ value }) => value !== undefined)
      .sort((a, b) => b.value - a.value);
    const lines = readings.map(({ name, value }) => `${name}: ${formatAmount(value, unit)}`);
    const left = lines.splice(MAX_TIP_LINES);
    if (left.length) lines.push(`and ${left.length} lower`);
    return lines.length ? { title: `${title} at ${scale.moment(time)}`, lines } : null;
  }

  const track = new Track(title, `${threeDigits(low)} to ${formatAmount(high, unit)}`);
  if (series.length > 1 && series.length <= COLORS) {
    const names = series.map(({ name }, index) => element("span", `series-${index}`, name));
    track.label.append(element("small", "series", ...names));
  }
  track.setRows([{ y: 0, height: HEIGHT, paint, targetAt }], HEIGHT);
  return track;
}
