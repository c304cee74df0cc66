// The program's own spans and marks, and the flight recorder's trigger.

const SPAN_ROW = 20;
const SPAN_MAX_LANES = 16;
const POINTER_REACH = 3; // pixels within which a thin thing counts as pointed at

/** One track for each thread's spans, and one for each name of spans that may overlap. */
function makeSpanTracks(recording, view) {
  const groups = new Map();
  for (const span of recording.spans) {
    const key = span.overlaps ? span.name : span.thread;
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(span);
  }
  // User timing often has a name for every measure, and those read better on one track.
  const names = [...groups.keys()].filter((key) => typeof key === "string");
  if (names.length > 4) {
    const together = names.flatMap((name) => groups.get(name));
    names.forEach((name) => groups.delete(name));
    groups.set("measures", together);
  }
  return Array.from(groups, ([key, spans]) => {
    const detail = typeof key === "string" ? key : (recording.threads[key]?.label ?? "");
    return new SpanTrack(detail, spans, view);
  });
}

class SpanTrack extends Track {
  constructor(detail, spans, view) {
    super("Spans", detail);
    this.view = view;
    const lanes = [];
    let leftOut = 0;
    for (const span of spans.sort((a, b) => a.start - b.start || b.end - a.end)) {
      const free = lanes.find((lane) => lane[lane.length - 1].end <= span.start);
      if (free) free.push(span);
      else if (lanes.length < SPAN_MAX_LANES) lanes.push([span]);
      else leftOut++;
    }
    if (leftOut) this.label.append(element("small", "", `${leftOut} more overlap these`));
    this.lanes = lanes.map((lane) => ({
      spans: lane,
      slow: lane.filter(({ slow }) => slow),
      times: new Stretches(lane.map(({ start }) => start), lane.map(({ end }) => end)),
    }));
    this.height = Math.max(36, lanes.length * SPAN_ROW + 8);
    this.top = (this.height - lanes.length * SPAN_ROW) / 2;
  }

  paint(painter, scale) {
    this.lanes.forEach(({ spans, slow, times }, lane) => {
      const y = this.top + lane * SPAN_ROW;
      let i = countBelow(times.end, scale.start);
      while (i < spans.length && spans[i].start <= scale.end) {
        const right = this.paintSpan(painter, scale, spans[i], y);
        i = Math.max(i + 1, countBelow(times.end, scale.time(right)));
      }
      // Drawn last and wider, since a crowd of quick spans must not hide the slow one.
      for (const span of slow) {
        if (span.end >= scale.start && span.start <= scale.end) {
          this.paintSpan(painter, scale, span, y);
        }
      }
    });
  }

  paintSpan(painter, scale, span, y) {
    const [x, width] = scale.extent(span.start, span.end, span.slow ? 3 : 1);
    const color = span.slow ? painter.color("slower") : painter.hue(span.nameIndex);
    const label = width < LABELLED_WIDTH ? "" : `${span.name} · ${formatDuration(span.length)}`;
    painter.box(color, label, x, y, width, SPAN_ROW);
    if (span === this.view.span) painter.outline(x, y, width, SPAN_ROW);
    return x + width;
  }

  targetAt(time, y, scale) {
    const lane = this.lanes[Math.floor((y - this.top) / SPAN_ROW)];
    if (!lane) return null;
    const reach = POINTER_REACH * scale.nsPerPixel;
    const span =
      lane.slow.find(({ start, end }) => start - reach <= time && time <= end + reach) ??
      lane.spans[lane.times.firstIn(time, time)] ??
      lane.spans[lane.times.firstIn(time - reach, time + reach)];
    if (!span) return null;
    const when = `${formatDuration(span.length)}, from ${scale.moment(span.start)}`;
    return { title: span.name, lines: [when, span.slow && "One of the slowest of its name"], span };
  }
}

class MarkTrack extends Track {
  height = 26;

  constructor(title, marks, colorName) {
    super(title, "");
    Object.assign(this, { marks, colorName, times: marks.map(({ time }) => time) });
  }

  paint(painter, scale) {
    const color = painter.color(this.colorName);
    let i = countBelow(this.times, scale.start);
    while (i < this.marks.length && this.times[i] <= scale.end) {
      const x = Math.min(scale.x(this.times[i]), scale.width - 2);
      const next = Math.max(i + 1, countBelow(this.times, scale.time(x + 2)));
      const room = Math.min(scale.width, scale.x(this.times[next] ?? Infinity)) - x - 10;
      painter.fill(color, x, 4, 2, this.height - 8);
      const [width, offset, align] =
        this.marks.length === 1 && x > room ? [x - 10, -5, "right"] : [room, 6, "left"];
      if (width > 24) {
        const label = painter.shorten(this.marks[i].name, width);
        painter.text(color, label, x + offset, this.height / 2, align);
      }
      i = next;
    }
  }

  targetAt(time, y, scale) {
    const reach = 2 * POINTER_REACH * scale.nsPerPixel;
    const [first, last] = [time - reach, time + reach].map((t) => countBelow(this.times, t));
    if (first === last) return null;
    const { name, detail, time: at } = this.marks[first];
    const others = last - first > 1 && `and ${last - first - 1} more nearby`;
    return { title: name, lines: [`At ${scale.moment(at)}`, detail, others] };
  }
}
