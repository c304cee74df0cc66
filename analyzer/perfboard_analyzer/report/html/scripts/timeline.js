// The timeline: stacks the tracks on one time axis, and draws those that are on the screen.

const FIRST_SHOWN = { charts: 3, spans: 6, threads: 8 };
const OPEN_HEIGHT = 220; // threads start open until they fill this many pixels

class Timeline {
  constructor(recording, view) {
    Object.assign(this, { recording, view, trackByCanvas: new WeakMap(), onScreen: new Set() });
    this.redraw = oncePerFrame(() => this.draw());
    this.observer = new IntersectionObserver((entries) => this.noteVisibility(entries), {
      rootMargin: "600px",
    });
    this.overview = new Overview(recording, view);
    this.ruler = new RulerTrack("", "");
    this.fillGroup("ruler", [this.ruler]);
    this.fillGroup("charts", recording.charts.map((chart) => new ChartTrack(chart)));
    this.fillGroup("marks", this.makeMarkTracks());
    this.fillGroup("spans", makeSpanTracks(recording, view));
    this.draw();
    view.onChange(() => {
      const shown = [view.start, view.end, view.event, view.thread, view.search, view.span];
      if (shown.some((part, i) => part !== this.shown?.[i])) this.redraw();
      this.shown = shown;
    });
    addEventListener("resize", this.redraw);
    addEventListener("themechange", this.redraw);
  }

  scale() {
    return new TimeScale(this.view.start, this.view.end, this.ruler.canvas.clientWidth || 1);
  }

  makeMarkTracks() {
    const track = (title, isTrigger, colorName) => {
      const marks = this.recording.marks.filter((mark) => mark.isTrigger === isTrigger);
      return marks.length ? [new MarkTrack(title, marks, colorName)] : [];
    };
    return [...track("Trigger", true, "alert"), ...track("Marks", false, "accent")];
  }

  /** The threads come busiest first; those with spans, or chosen by the reader, are lifted. */
  makeThreadTracks() {
    const { recording, view } = this;
    const sampled = new Map(recording.events[view.event]?.threads.map((s) => [s.thread, s]));
    const threads = [...new Set([...sampled.keys(), ...recording.waits.map((w) => w.thread)])];
    const withSpans = new Set(recording.spans.map(({ thread }) => thread));
    const rank = (thread) => (thread === view.thread ? 2 : Number(withSpans.has(thread)));
    let room = OPEN_HEIGHT;
    return threads
      .sort((a, b) => rank(b) - rank(a))
      .map((thread) => {
        const track = new ThreadTrack(recording, thread, sampled.get(thread), this.redraw);
        track.setOpen(room > 0);
        room -= track.height;
        return track;
      });
  }

  fillGroup(name, tracks) {
    const group = byId(`tracks-${name}`);
    const add = (track) => {
      track.canvas.style.height = `${track.height}px`;
      this.trackByCanvas.set(track.canvas, track);
      this.observer.observe(track.canvas);
      group.append(track.row);
    };
    group.replaceChildren();
    const rest = tracks.length > FIRST_SHOWN[name] + 1 ? tracks.slice(FIRST_SHOWN[name]) : [];
    tracks.slice(0, tracks.length - rest.length).forEach(add);
    if (!rest.length) return;
    const noun = name === "spans" ? "tracks of spans" : name;
    const more = element("button", "more", `Show ${rest.length} more ${noun}`);
    more.addEventListener("click", () => {
      more.remove();
      rest.forEach(add);
    });
    group.append(more);
  }

  noteVisibility(entries) {
    for (const { target, isIntersecting } of entries) {
      this.onScreen[isIntersecting ? "add" : "delete"](this.trackByCanvas.get(target));
    }
    this.draw();
  }

  draw() {
    const { view } = this;
    const threadChoice = `${view.event} ${view.thread}`;
    if (threadChoice !== this.threadChoice) {
      this.threadChoice = threadChoice;
      this.fillGroup("threads", this.makeThreadTracks());
    }
    if (view.search !== this.searched) {
      this.searched = view.search;
      this.matches = this.recording.tree.search(view.search);
    }
    const scale = this.scale();
    this.overview.draw();
    for (const track of this.onScreen) {
      track.matches = this.matches;
      track.draw(scale);
    }
    byId("timeline-reset").disabled = byId("timeline-out").disabled = !view.isZoomed;
  }
}
