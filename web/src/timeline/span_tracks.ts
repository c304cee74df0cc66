// The program's own spans and marks, and the flight recorder's trigger.

import { countBelow, groupBy } from "../common/columns";
import { element } from "../common/dom";
import type { Painter } from "../common/painter";
import type { Mark } from "../recording/data";
import type { Recording, Span } from "../recording/recording";
import { Stretches, type TimeScale } from "../recording/stretches";
import { boxRow, spanBoxes } from "./box_row";
import { type Scene, type Target, Track } from "./track";

const SPAN_ROW = 20;
const MIN_HEIGHT = 36;
const MAX_LANES = 16;
const MAX_NAMED_TRACKS = 4;
const MARK_HEIGHT = 26;

export interface SpanTrack {
  track: Track;
  spans: Span[];
  times: Stretches[];
}

/** One track for each thread's spans, and one for each name of spans that may overlap. */
export function spanTracks(recording: Recording): SpanTrack[] {
  // User timing often has a name for every measure, and those read better on one track.
  const names = new Set(recording.spans.filter(({ overlaps }) => overlaps).map(({ name }) => name));
  const nameOf = (span: Span) => (names.size > MAX_NAMED_TRACKS ? "measures" : span.name);
  const groups = groupBy(recording.spans, (span) => (span.overlaps ? nameOf(span) : span.thread));
  return Array.from(groups, ([key, spans]) => {
    const detail = typeof key === "string" ? key : (recording.data.threads[key]?.label ?? "");
    return spanTrack(recording, detail, spans);
  });
}

function spanTrack(recording: Recording, detail: string, spans: Span[]): SpanTrack {
  const track = new Track("Spans", detail);
  const lanes: Span[][] = [];
  let leftOut = 0;
  for (const span of spans.sort((a, b) => a.start - b.start || b.end - a.end)) {
    const free = lanes.find((lane) => lane[lane.length - 1].end <= span.start);
    if (free) free.push(span);
    else if (lanes.length < MAX_LANES) lanes.push([span]);
    else leftOut++;
  }
  if (leftOut) track.label.append(element("small", "", `${leftOut} more overlap these`));
  const height = Math.max(MIN_HEIGHT, lanes.length * SPAN_ROW + 8);
  const top = (height - lanes.length * SPAN_ROW) / 2;
  const column = (lane: Span[], key: "start" | "end") =>
    new Float64Array(lane.map((span) => span[key]));
  const times = lanes.map((lane) => new Stretches(column(lane, "start"), column(lane, "end")));
  const rows = lanes.map((lane, depth) => {
    const indexes = [...lane.keys()].filter((index) => lane[index].slow);
    const slow = { indexes, meaning: "One of the slowest of its name" };
    return boxRow(
      top + depth * SPAN_ROW,
      SPAN_ROW,
      spanBoxes(recording, times[depth], (index) => lane[index], slow),
    );
  });
  track.setRows(rows, height);
  return { track, spans, times };
}

export function markTracks(recording: Recording): Track[] {
  const kinds = [
    ["Trigger", true, "alert"],
    ["Marks", false, "accent"],
  ] as const;
  return kinds.flatMap(([title, isTrigger, colorName]) => {
    const marks = recording.data.marks.filter((mark) => mark.isTrigger === isTrigger);
    return marks.length ? [markTrack(recording, title, marks, colorName)] : [];
  });
}

function markTrack(recording: Recording, title: string, marks: Mark[], colorName: string): Track {
  const times = marks.map(({ time }) => time);

  function paint(painter: Painter, { scale }: Scene): void {
    let i = countBelow(times, scale.start);
    while (i < marks.length && times[i] <= scale.end) {
      const x = Math.min(scale.x(times[i]), scale.width - 2);
      const next = Math.max(i + 1, countBelow(times, scale.time(x + 2)));
      const room = Math.min(scale.width, scale.x(times[next] ?? Infinity)) - x - 10;
      painter.fill(painter.palette.color(colorName), x, 4, 2, MARK_HEIGHT - 8);
      const isLeft = marks.length === 1 && x > room;
      const width = isLeft ? x - 10 : room;
      if (width > 24) {
        const label = painter.shorten(marks[i].name, width);
        painter.text(
          colorName,
          label,
          isLeft ? x - 5 : x + 6,
          MARK_HEIGHT / 2,
          isLeft ? "right" : "left",
        );
      }
      i = next;
    }
  }

  function targetAt(x: number, scale: TimeScale, reach: number): Target | null {
    const [first, after] = [x - 2 * reach, x + 2 * reach].map((edge) =>
      countBelow(times, scale.time(edge)),
    );
    if (first === after) return null;
    const { name, detail, time, args } = marks[first];
    const others = after - first > 1 && `and ${after - first - 1} more nearby`;
    const lines: Target["lines"] = [
      `At ${scale.moment(time)}`,
      detail,
      ...recording.argsLines(args),
      others,
    ];
    return { title: name, lines, range: [time, time] };
  }

  const beyond = (time: number, direction: number) =>
    times[countBelow(times, time) - Number(direction < 0)];
  const track = new Track(title, "");
  track.setRows([{ y: 0, height: MARK_HEIGHT, paint, targetAt, beyond }], MARK_HEIGHT);
  return track;
}
