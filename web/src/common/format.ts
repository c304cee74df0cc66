// Numbers as people read them. Every time is in nanoseconds.

import { clamp } from "./columns";

type Units = [name: string, size: number][];

const TIME_UNITS: Units = [
  ["s", 1e9],
  ["ms", 1e6],
  ["µs", 1e3],
  ["ns", 1],
];
const COUNT_UNITS: Units = [
  ["T", 1e12],
  ["G", 1e9],
  ["M", 1e6],
  ["k", 1e3],
  ["", 1],
];
const BYTE_UNITS: Units = [
  ["GiB", 2 ** 30],
  ["MiB", 2 ** 20],
  ["KiB", 2 ** 10],
  ["B", 1],
];

function unitFor(value: number, units: Units): Units[number] {
  return units.find(([, size]) => Math.abs(value) >= size) ?? units[units.length - 1];
}

export function threeDigits(value: number): string {
  return String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));
}

function formatScaled(value: number, units: Units): string {
  const [name, size] = unitFor(value, units);
  return `${threeDigits(value / size)} ${name}`.trim();
}

/** Python rounds an exact tie to the even digit, and `toFixed` rounds it up. */
function fixed(value: number, decimals: number): string {
  const [whole, fraction] = value.toFixed(decimals + 25).split(".");
  const isTie = /^50*$/.test(fraction.slice(decimals));
  const isEven = Number((whole + fraction.slice(0, decimals)).at(-1)) % 2 === 0;
  const rounded = isTie && isEven ? value - 10 ** -(decimals + 1) : value;
  return rounded.toFixed(decimals).replace(/\B(?=(\d{3})+(\.|$))/g, ",");
}

/** A time or a number of events, to the digit as the command line has it. */
export function formatWeight(value: number, unit: string): string {
  if (!value) return "0";
  if (value < 0) return `-${formatWeight(-value, unit)}`;
  const isTime = unit === "ns";
  for (const [name, size] of (isTime ? TIME_UNITS : COUNT_UNITS).slice(0, 3)) {
    if (value < size * 0.9995) continue;
    const scaled = value / size;
    return `${fixed(scaled, scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2)} ${name}`;
  }
  return `${fixed(value, 0)}${isTime ? " ns" : ""}`;
}

export function formatAmount(value: number, unit: string): string {
  if (unit === "ns" || unit === "count") return formatWeight(value, unit);
  if (unit === "bytes" || unit === "B") return formatScaled(value, BYTE_UNITS);
  if (unit === "B/s") return `${formatScaled(value, BYTE_UNITS)}/s`;
  if (unit === "") return formatScaled(value, COUNT_UNITS);
  return `${Math.abs(value) < 1e4 ? threeDigits(value) : formatScaled(value, COUNT_UNITS)} ${unit}`;
}

export function formatDuration(ns: number): string {
  return formatAmount(ns, "ns");
}

export function formatShare(part: number, whole: number): string {
  const fraction = whole ? part / whole : 0;
  return fraction > 0 && fraction < 0.0005 ? "<0.1 %" : `${fixed(fraction * 100, 1)} %`;
}

/** A moment, with enough digits to tell it from one that is `stepNs` away. */
export function formatMoment(ns: number, stepNs: number, largestNs = ns): string {
  const [name, size] = unitFor(largestNs, TIME_UNITS);
  return `${(ns / size).toFixed(clamp(Math.ceil(Math.log10(size / stepNs)), 0, 9))} ${name}`;
}

/** Reads `1.5s`, `33ms`, `250us`, `10ns` or `0`; NaN for anything else. */
export function parseDuration(text: string): number {
  if (text.trim() === "0") return 0;
  const [, number, unit] = /^\s*(\d+\.?\d*|\.\d+)\s*(s|ms|us|µs|ns)\s*$/.exec(text) ?? [];
  const size = TIME_UNITS.find(([name]) => name === unit?.replace("u", "µ"))?.[1];
  return Math.round(Number(number) * Number(size));
}

/** What `parseDuration` reads back to the nanosecond. */
export function exactDuration(ns: number): string {
  return `${Number((ns / 1e6).toFixed(6))}ms`;
}
