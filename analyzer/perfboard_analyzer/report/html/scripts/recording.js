// The samples, waits and spans that recording.py packed, and sums over them.

const JOINED_GAP = 1.5; // in periods: a sample is drawn up to a sample or a wait this near
const NO_STRETCHES = Object.assign(new Stretches([], []), { stack: [] });

/** `time` is when a sample was taken. `start` and `end` are what it is drawn over. */
function unpackSamples({ thread, steps, stack, weight, periodNs }, unit, waits) {
  const time = runningSum(steps);
  const weights = unpackColumn(weight, time.length);
  const [start, end] = [Float64Array.from(time), Float64Array.from(time)];
  const reach = JOINED_GAP * periodNs;
  for (let i = 0, wait = 0; i < time.length; i++) {
    while (waits.end[wait] <= time[i]) wait++;
    const resumed = Math.max(waits.end[wait - 1] ?? -Infinity, end[i - 1] ?? -Infinity);
    if (time[i] - resumed <= reach) start[i] = resumed;
    const length = unit === "ns" ? weights[i] : periodNs;
    const next = Math.min(time[i + 1] ?? Infinity, waits.start[wait] ?? Infinity);
    const joins = next - time[i] <= Math.max(length, reach);
    end[i] = joins ? Math.max(time[i], next) : time[i] + length;
  }
  const columns = { thread, time, stack: Int32Array.from(stack), weight: weights };
  return Object.assign(new Stretches(start, end), columns);
}

function unpackWaits({ steps, length, ...columns }) {
  const start = runningSum(steps);
  return Object.assign(new Stretches(start, start.map((time, i) => time + length[i])), columns);
}

function unpackSpans({ names, name, steps, length, thread, endThread, overlaps, slow }) {
  const slowOnes = new Set(slow);
  return Array.from(runningSum(steps), (start, i) => ({
    name: names[name[i]],
    nameIndex: name[i],
    start,
    end: start + length[i],
    length: length[i],
    thread: thread[i],
    endThread: endThread[i],
    overlaps: Boolean(overlaps[i]),
    slow: slowOnes.has(i),
  }));
}

class Recording {
  constructor(data) {
    this.tree = new CallTree(data.tree);
    this.start = data.start;
    this.end = Math.max(data.start + 1, data.end);
    this.threads = data.threads;
    this.waits = data.waits.map(unpackWaits);
    this.waitsByThread = new Map(this.waits.map((waits) => [waits.thread, waits]));
    this.events = data.events.map(({ name, unit, samplesLast, threads }) => ({
      name,
      unit,
      samplesLast,
      threads: threads.map((each) => unpackSamples(each, unit, this.waitsOf(each.thread))),
    }));
    this.spans = unpackSpans(data.spans);
    this.slowSpans = this.spans.filter(({ slow }) => slow);
    this.marks = data.marks;
    this.charts = data.charts;
  }

  waitsOf(thread) {
    return this.waitsByThread.get(thread) ?? NO_STRETCHES;
  }

  /** Spans to visit, longest first: those of one name, or else the slow ones if there are any. */
  longestSpans(name) {
    const notable = this.slowSpans.length ? this.slowSpans : this.spans;
    const chosen = name ? this.spans.filter((span) => span.name === name) : [...notable];
    return chosen.sort((a, b) => b.length - a.length);
  }

  /** The parts of a thread's time that the view asks for, as ranges that do not overlap. */
  rangesFor(thread, view) {
    if (view.thread !== null && view.thread !== thread) return [];
    if (!view.slowOnly) return [[view.start, view.end]];
    const ranges = [];
    let reached = view.start;
    for (const span of this.slowSpans) {
      if (span.thread !== thread && span.endThread !== thread) continue;
      const range = [Math.max(span.start, reached), Math.min(span.end, view.end)];
      if (range[0] >= range[1]) continue;
      ranges.push(range);
      reached = range[1];
    }
    return ranges;
  }

  sampledWeights(view) {
    const self = new Float64Array(this.tree.size);
    const { threads = [], samplesLast } = this.events[view.event] ?? {};
    for (const { thread, time, stack, weight } of threads) {
      for (let [from, to] of this.rangesFor(thread, view)) {
        if (to >= this.end) to = Infinity;
        const [first, after] = [countBelow(time, from), countBelow(time, to)];
        for (let i = first; i < after; i++) self[stack[i]] += weight[i];
        if (!samplesLast) continue;
        // A slice may last for seconds, so only its part within the range counts.
        const overhang = (i, edge) => Math.max(0, time[i] + weight[i] - edge);
        if (first > 0) self[stack[first - 1]] += overhang(first - 1, from);
        if (after > 0) self[stack[after - 1]] -= overhang(after - 1, to);
      }
    }
    if (!view.withInactive) {
      for (let node = 0; node < self.length; node++) self[node] *= this.tree.active[node];
    }
    return self;
  }

  waitedWeights(view) {
    const self = new Float64Array(this.tree.size);
    for (const waits of this.waits) {
      for (const [from, to] of this.rangesFor(waits.thread, view)) {
        waits.forEachIn(from, to, (i, ns) => (self[waits.stack[i]] += ns));
      }
    }
    return self;
  }
}
