// Reading the parts of a link that name something in a recording. Each reader gives what was
// found, or else a sentence that says what is wrong.

import { exactDuration, formatDuration, parseDuration } from "../common/format";
import { isSameSpan, type Recording, type Span } from "./recording";

const MAX_LISTED = 8;

export interface Range {
  start: number;
  end: number;
}

function listed(names: string[]): string {
  const more = names.length > MAX_LISTED ? ` and ${names.length - MAX_LISTED} more` : "";
  return names.slice(0, MAX_LISTED).join(", ") + more || "none";
}

/** Either end may be left out. */
export function readRange(text: string, whole: Range): Range | string {
  const ends = text.split("..");
  const [start, end] = [whole.start, whole.end].map((open, i) =>
    ends[i] ? parseDuration(ends[i]) : open,
  );
  if (ends.length !== 2 || Number.isNaN(start + end)) {
    return "write FROM..TO with units, as in 1.2s..1450ms; either end may be left out";
  }
  if (start > whole.end || end < whole.start) {
    return `the recording is from ${formatDuration(whole.start)} to ${formatDuration(whole.end)}`;
  }
  if (start > end) return "it ends before it starts";
  return { start: Math.max(start, whole.start), end: Math.min(end, whole.end) };
}

export function writeRange({ start, end }: Range): string {
  return `${exactDuration(start)}..${exactDuration(end)}`;
}

/** `slowest`, `NAME`, `NAME@START`, or `NAME@START/N` for the Nth of several that begin then. */
export function readSpan(text: string, recording: Recording): Span | string {
  const [, name, time, nth = "1"] = /^(.*)@([\d.]+[mnuµ]?s)(?:\/(\d+))?$/s.exec(text) ?? [];
  const span =
    (text === "slowest"
      ? (recording.notableSpans()[0] ?? recording.longestTasks()[0])
      : undefined) ??
    (time ? recording.spansCalled(name, parseDuration(time))[Number(nth) - 1] : undefined) ??
    recording.spansCalled(text)[0];
  if (span) return span;
  if (time && recording.spansCalled(name).length) return `no ${name} begins at exactly ${time}`;
  const { spans, slices } = recording.data;
  return `no span has this name (there are: ${listed([...new Set([...spans.names, ...slices.names])])})`;
}

export function writeSpan(span: Span, recording: Recording): string {
  const index = recording
    .spansCalled(span.name, span.start)
    .findIndex((each) => isSameSpan(each, span));
  return `${span.name}@${exactDuration(span.start)}${index > 0 ? `/${index + 1}` : ""}`;
}

/** By its id, or by a name or a TID that no other has. */
export function readThread(text: string, recording: Recording): number | string {
  const { threads } = recording.data;
  const exact = threads.findIndex(({ id }) => id === text);
  if (exact >= 0) return exact;
  const labels = (indexes: number[]) => listed(indexes.map((index) => threads[index].label));
  const known = recording.threadsWithWork();
  const alike = known.filter((i) => threads[i].name === text || threads[i].id.endsWith(`.${text}`));
  if (alike.length === 1) return alike[0];
  if (alike.length) return `it could be ${listed(alike.map((index) => threads[index].id))}`;
  return `no such thread (there are: ${labels(known)})`;
}

export function readProcess(text: string, { data: { processes } }: Recording): number | string {
  const index = processes.findIndex(({ id }) => id === text);
  return index >= 0
    ? index
    : `no such process (there are: ${listed(processes.map(({ label }) => label))})`;
}

export function readEvent(text: string, { events }: Recording): number | string {
  const names = events.map(({ name }) => name);
  return names.includes(text) ? names.indexOf(text) : `no such event (there are: ${listed(names)})`;
}
