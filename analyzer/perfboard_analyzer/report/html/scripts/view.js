// What the reader is looking at. It is kept in the URL's fragment, so a link shows the same.

const SHORTEST_RANGE_NS = 1000;
const SPAN_MARGIN = 0.25;

class View extends EventTarget {
  constructor(recording) {
    super();
    this.recording = recording;
    this.readFragment();
    addEventListener("hashchange", () => this.readFragment());
  }

  get length() {
    return this.end - this.start;
  }

  get isZoomed() {
    return this.start > this.recording.start || this.end < this.recording.end;
  }

  onChange(listener) {
    this.addEventListener("change", listener);
  }

  set(changes) {
    Object.assign(this, changes);
    this.dispatchEvent(new Event("change"));
    // Browsers limit how often a page may change its address.
    clearTimeout(this.fragmentTimer);
    this.fragmentTimer = setTimeout(() => this.writeFragment(), 250);
  }

  fitted(start, end) {
    const whole = this.recording;
    const length = Math.min(whole.end - whole.start, Math.max(SHORTEST_RANGE_NS, end - start));
    start = clamp(start, whole.start, whole.end - length);
    return { start, end: start + length };
  }

  around(span) {
    const margin = span.length * SPAN_MARGIN;
    return { ...this.fitted(span.start - margin, span.end + margin), span };
  }

  showRange(start, end) {
    this.set(this.fitted(start, end));
  }

  showAll() {
    this.set({ ...this.fitted(0, Infinity), span: null });
  }

  showSpan(span) {
    this.set(this.around(span));
  }

  pan(ns) {
    this.showRange(this.start + ns, this.end + ns);
  }

  zoom(factor, pivot = this.start + this.length / 2) {
    factor = Math.max(factor, SHORTEST_RANGE_NS / this.length);
    this.showRange(pivot - (pivot - this.start) * factor, pivot + (this.end - pivot) * factor);
  }

  readFragment() {
    const { recording } = this;
    const asked = new URLSearchParams(location.hash.slice(1));
    const [start, end] = (asked.get("range") ?? "").split("..").map(parseDuration);
    const spanName = asked.get("span");
    const span = spanName && recording.longestSpans(spanName === "slowest" ? "" : spanName)[0];
    const thread = recording.threads.findIndex(({ id }) => id === asked.get("thread"));
    const event = recording.events.findIndex(({ name }) => name === asked.get("event"));
    const wantsWaits = asked.get("flame") === "off-cpu" || !recording.events.length;
    Object.assign(this, {
      span: null,
      ...this.fitted(0, Infinity),
      ...(start < end ? this.fitted(start, Math.min(end, recording.end)) : {}),
      ...(span ? this.around(span) : {}),
      thread: thread < 0 ? null : thread,
      event: Math.max(0, event),
      offCpu: wantsWaits && recording.waits.length > 0,
      slowOnly: asked.get("slow") === "1" && recording.slowSpans.length > 0,
      withInactive: asked.get("inactive") === "1",
      search: asked.get("search") ?? "",
    });
    clearTimeout(this.fragmentTimer);
    this.dispatchEvent(new Event("change"));
  }

  writeFragment() {
    const milliseconds = (ns) => `${Number((ns / 1e6).toFixed(6))}ms`;
    const entries = Object.entries({
      range: this.isZoomed && `${milliseconds(this.start)}..${milliseconds(this.end)}`,
      thread: this.thread !== null && this.recording.threads[this.thread].id,
      event: this.event > 0 && this.recording.events[this.event].name,
      flame: this.offCpu && "off-cpu",
      slow: this.slowOnly && "1",
      inactive: this.withInactive && "1",
      search: this.search,
    });
    history.replaceState(null, "", `#${new URLSearchParams(entries.filter(([, value]) => value))}`);
  }
}
