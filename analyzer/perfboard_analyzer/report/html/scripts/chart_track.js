// A usage chart: series that share a unit, over the timeline's range.

const CHART_COLORS = 6;
const CHART_MAX_TIP_LINES = 12;

class ChartTrack extends Track {
  height = 48;

  constructor({ title, unit, series }) {
    super(title, "");
    this.title = title;
    this.unit = unit;
    this.series = series.map(({ steps, ...rest }) => ({ time: runningSum(steps), ...rest }));
    const extreme = (pick, first) =>
      series.reduce((found, { value }) => value.reduce((a, b) => pick(a, b), found), first);
    this.low = extreme(Math.min, 0);
    this.high = extreme(Math.max, unit === "%" ? 100 : 0);
    this.detail.textContent = `${threeDigits(this.low)} to ${formatAmount(this.high, unit)}`;
    if (series.length > 1 && series.length <= CHART_COLORS) {
      const names = series.map(({ name }, index) => element("span", `series-${index}`, name));
      this.label.append(element("small", "series", ...names));
    }
  }

  paint(painter, scale) {
    this.series.forEach((series, index) => {
      const { context } = painter;
      const path = this.trace(series, scale);
      context.strokeStyle = painter.color(`series-${index % CHART_COLORS}`);
      painter.use(context.strokeStyle);
      context.lineWidth = 1;
      context.stroke(path.line);
      context.globalAlpha = 0.14 / this.series.length;
      context.fill(path.area);
      context.globalAlpha = 1;
    });
  }

  /** A value holds until the next, as in a trace's counters. Each pixel keeps its extremes. */
  trace({ time, value }, scale) {
    const pixelsPerUnit = (this.height - 7) / (this.high - this.low || 1);
    const y = (level) => this.height - 2 - (level - this.low) * pixelsPerUnit;
    const line = new Path2D();
    const first = Math.max(0, countBelow(time, scale.start) - 1);
    for (let i = first; i < time.length && time[i] <= scale.end; ) {
      const x = Math.max(-1, scale.x(time[i]));
      const next = Math.max(i + 1, countBelow(time, scale.time(Math.floor(x) + 1)));
      let [low, high] = [value[i], value[i]];
      for (; i < next; i++) [low, high] = [Math.min(low, value[i]), Math.max(high, value[i])];
      for (const level of [low, high, value[i - 1]]) line.lineTo(x, y(level));
      line.lineTo(Math.min(scale.width + 1, scale.x(time[i] ?? Infinity)), y(value[i - 1]));
    }
    const area = new Path2D(line);
    area.lineTo(scale.width + 1, this.height);
    area.lineTo(Math.max(-1, scale.x(time[first])), this.height);
    return { line, area };
  }

  targetAt(time, y, scale) {
    const readings = this.series
      .map(({ name, time: times, value }) => ({ name, value: value[countBelow(times, time) - 1] }))
      .filter(({ value }) => value !== undefined)
      .sort((a, b) => b.value - a.value);
    const lines = readings.map(({ name, value }) => `${name}: ${formatAmount(value, this.unit)}`);
    if (lines.length > CHART_MAX_TIP_LINES) {
      const left = lines.splice(CHART_MAX_TIP_LINES);
      lines.push(`and ${left.length} lower`);
    }
    return lines.length ? { title: `${this.title} at ${scale.moment(time)}`, lines } : null;
  }
}
