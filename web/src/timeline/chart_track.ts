// A usage chart: series that share a unit, over the timeline's range.

import { countBelow, runningSum } from "../common/columns";
import { element } from "../common/dom";
import { formatAmount, threeDigits } from "../common/format";
import type { Painter } from "../common/painter";
import type { Chart } from "../recording/data";
import type { TimeScale } from "../recording/stretches";
import { type Scene, type Target, Track } from "./track";

const HEIGHT = 48;
const COLORS = 6;
const MAX_TIP_LINES = 12;

interface Series {
  name: string;
  time: Float64Array;
  value: number[];
}

/** The lowest and highest value in each pixel, with the one before it. A value holds until the next. */
function extremes(
  { time, value }: Series,
  scale: TimeScale,
): { lows: Float64Array; highs: Float64Array } {
  const lows = new Float64Array(scale.width).fill(Number.NaN);
  const highs = lows.slice();
  let next = countBelow(time, scale.start);
  for (let x = 0; x < scale.width; x++) {
    let [low, high] = next ? [value[next - 1], value[next - 1]] : [Infinity, -Infinity];
    for (const until = scale.time(x + 1); next < time.length && time[next] < until; next++) {
      low = Math.min(low, value[next]);
      high = Math.max(high, value[next]);
    }
    if (next) [lows[x], highs[x]] = [low, high];
  }
  return { lows, highs };
}

export function chartTrack({ title, unit, series: packed }: Chart): Track {
  const series = packed.map(({ name, steps, value }) => ({ name, time: runningSum(steps), value }));
  const extreme = (pick: (a: number, b: number) => number, first: number) =>
    series.reduce((found, { value }) => value.reduce((a, b) => pick(a, b), found), first);
  const [low, high] = [extreme(Math.min, 0), extreme(Math.max, unit === "%" ? 100 : 0)];
  const y = (level: number) =>
    Math.round(HEIGHT - 2 - ((level - low) * (HEIGHT - 7)) / (high - low || 1));

  // Rectangles on whole pixels are many times quicker to draw than a stroked path.
  function paint(painter: Painter, { scale }: Scene): void {
    series.forEach((each, index) => {
      const color = painter.color(`series-${index % COLORS}`);
      const { lows, highs } = extremes(each, scale);
      const [tops, bottoms] = [highs.map(y), lows.map(y)];
      if (series.length <= 2) {
        painter.context.globalAlpha = 0.14 / series.length;
        painter.bars(
          color,
          HEIGHT,
          tops.map((top) => HEIGHT - top),
        );
        painter.context.globalAlpha = 1;
      }
      for (let x = 0, next = 1; x < scale.width; x = next++) {
        while (tops[next] === tops[x] && bottoms[next] === bottoms[x]) next++;
        if (!Number.isNaN(tops[x]))
          painter.fill(color, x, tops[x], next - x, bottoms[x] - tops[x] + 1);
      }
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
