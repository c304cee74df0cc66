// How states and times are worded.

import type { RecordingView, RunView } from "./state";

const PHASES: Record<string, string> = {
  first: "Recording the first pass",
  second: "Recording the second pass",
  cancelled: "Stopped",
};

const PLAIN_START = /^(a|an|the|this|there|it|its|no|nothing|cannot|give|type|pick|name|choose) /;

export function capitalized(word: string): string {
  return word.charAt(0).toUpperCase() + word.slice(1);
}

/** A message may begin with a name, a flag or a path, which must stay as it is spelled. */
export function sentence(text: string): string {
  return PLAIN_START.test(text) ? capitalized(text) : text;
}

export function statusText(status: string): string {
  return Object.hasOwn(PHASES, status) ? PHASES[status] : capitalized(status);
}

export function isFailure(status: string): boolean {
  return ["failed", "interrupted", "damaged", "missing", "lost"].includes(status);
}

export function isUnfinished({ status }: RunView): boolean {
  return status === "recording" || status === "converting";
}

export function isSampling({ phase, has_ended }: RecordingView): boolean {
  return !has_ended && ["starting", "first", "second", "recording"].includes(phase);
}

export function progressOf(run: RecordingView): { text: string; fraction: number | null } {
  if (!isSampling(run)) {
    const text = run.fraction === null ? "" : `${Math.round(100 * run.fraction)} %`;
    return { text, fraction: run.fraction };
  }
  if (!run.duration_s) return { text: `${Math.floor(run.elapsed_s)} s`, fraction: null };
  const elapsed = Math.min(run.elapsed_s, run.duration_s);
  const text = `${Math.floor(elapsed)} of ${run.duration_s} s`;
  return { text, fraction: elapsed / run.duration_s };
}

export function exitText(status: number | null): string {
  if (!status) return "";
  return status < 0
    ? `The command was ended by signal ${-status}`
    : `The command exited with status ${status}`;
}

/** The time of day, with the date unless it is today's. */
export function momentText(unixS: number | null, now = new Date()): string {
  const date = new Date((unixS ?? Number.NaN) * 1000);
  if (Number.isNaN(date.getTime())) return "";
  const two = (value: number) => String(value).padStart(2, "0");
  const minute = `${two(date.getHours())}:${two(date.getMinutes())}`;
  if (date.toDateString() === now.toDateString()) return `${minute}:${two(date.getSeconds())}`;
  return `${date.getFullYear()}-${two(date.getMonth() + 1)}-${two(date.getDate())} ${minute}`;
}

export function plural(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function includesAll(filter: string, ...texts: (string | number)[]): boolean {
  const text = texts.join(" ").toLowerCase();
  return filter
    .toLowerCase()
    .split(/\s+/)
    .every((word) => text.includes(word));
}
