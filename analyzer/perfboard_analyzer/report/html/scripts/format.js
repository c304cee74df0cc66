// Numbers as people read them. Every time on the page is in nanoseconds.

const TIME_UNITS = [["s", 1e9], ["ms", 1e6], ["µs", 1e3], ["ns", 1]];
const COUNT_UNITS = [["T", 1e12], ["G", 1e9], ["M", 1e6], ["k", 1e3], ["", 1]];
const BYTE_UNITS = [["GiB", 2 ** 30], ["MiB", 2 ** 20], ["KiB", 2 ** 10], ["B", 1]];

function unitFor(value, units) {
  return units.find(([, size]) => Math.abs(value) >= size) ?? units[units.length - 1];
}

function threeDigits(value) {
  return String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));
}

function formatScaled(value, units) {
  const [name, size] = unitFor(value, units);
  return `${threeDigits(value / size)} ${name}`.trim();
}

function formatAmount(value, unit) {
  if (unit === "ns") return formatScaled(value, TIME_UNITS);
  if (unit === "bytes" || unit === "B") return formatScaled(value, BYTE_UNITS);
  if (unit === "B/s") return `${formatScaled(value, BYTE_UNITS)}/s`;
  if (unit === "count" || unit === "") return formatScaled(value, COUNT_UNITS);
  return `${Math.abs(value) < 1e4 ? threeDigits(value) : formatScaled(value, COUNT_UNITS)} ${unit}`;
}

function formatDuration(ns) {
  return formatAmount(ns, "ns");
}

function formatShare(part, whole) {
  return `${(whole ? (100 * part) / whole : 0).toFixed(1)} %`;
}

/** A moment, with enough digits to tell it from one that is `stepNs` away. */
function formatMoment(ns, stepNs, largestNs = ns) {
  const [name, size] = unitFor(largestNs, TIME_UNITS);
  return `${(ns / size).toFixed(clamp(Math.ceil(Math.log10(size / stepNs)), 0, 9))} ${name}`;
}

/** Reads `1.5s`, `33ms`, `250us` or `10ns`; NaN for anything else. */
function parseDuration(text) {
  const match = /^(\d+\.?\d*)(s|ms|us|ns)$/.exec(text);
  return match ? match[1] * { s: 1e9, ms: 1e6, us: 1e3, ns: 1 }[match[2]] : NaN;
}
