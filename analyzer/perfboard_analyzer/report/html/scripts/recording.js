// The samples, waits and spans that recording.py packed, and sums over them.

const JOINED_GAP = 1.5; // a sample is drawn up to the next one, if that is this many periods away

function unpackSamples({ thread, steps, stack, weight, periodNs }, unit) {
  const start = runningSum(steps);
  const weights = unpackColumn(weight, start.length);
  const end = start.map((time, i) => {
    const length = unit === "ns" ? weights[i] : periodNs;
    const next = start[i + 1] ?? Infinity;
    return next - time <= Math.max(length, JOINED_GAP * periodNs) ? next : time + length;
  });
  const columns = { thread, stack: Int32Array.from(stack), weight: weights };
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
    this.events = data.events.map(({ name, unit, threads }) => ({
      name,
      unit,
      threads: threads.map((samples) => unpackSamples(samples, unit)),
    }));
    this.waits = data.waits.map(unpackWaits);
    this.spans = unpackSpans(data.spans);
    this.slowSpans = this.spans.filter(({ slow }) => slow);
    this.marks = data.marks;
    this.charts = data.charts;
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
    for (const { thread, start, stack, weight } of this.events[view.event]?.threads ?? []) {
      for (const [from, to] of this.rangesFor(thread, view)) {
        const last = to < this.end ? countBelow(start, to) : start.length;
        for (let i = countBelow(start, from); i < last; i++) self[stack[i]] += weight[i];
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
