// Stacks the tracks on one time axis, and draws those that are on the screen.

import { element, oncePerFrame } from "../common/dom";
import { onThemeChange } from "../common/theme";
import { isSameSpan } from "../recording/recording";
import type { RecordingView } from "../recording/recording_view";
import { Coverage, TimeScale } from "../recording/stretches";
import { chartTrack } from "./chart_track";
import { cpuTrack } from "./cpu_track";
import { Overview } from "./overview";
import { markTracks, type SpanTrack, spanTracks } from "./span_tracks";
import { ThreadList } from "./thread_list";
import { rulerTrack, type Scene, type Target, type Track } from "./track";
import { TrackGroup } from "./track_group";

const DRAWN_MARGIN = 200; // pixels above and below the window
const HOLD_MS = 300;

export class Timeline {
  readonly area = element("div", "tracks");
  readonly overview: Overview;
  readonly ruler = rulerTrack();
  readonly redraw = oncePerFrame(() => this.draw());
  scene: Scene = { scale: new TimeScale(0, 1, 1), span: null, search: "", matches: null };
  /** Called after each drawing. */
  onDraw = () => {};

  private readonly groups;
  private readonly fixed: Record<"charts" | "cpus" | "marks", Track[]>;
  private readonly spans: (SpanTrack & { work: Coverage[] })[];
  private threads: ThreadList;
  private drawn = new WeakSet<Track>();
  private drawnKey = "";
  private arrangedKey = "";
  private holdTimer = 0;

  constructor(readonly view: RecordingView) {
    const { recording } = view;
    const invalidate = () => this.invalidate();
    const group = (name: string, noun: string, limit: number) =>
      new TrackGroup(name, noun, limit, invalidate);
    this.groups = {
      charts: group("charts", "charts", 2),
      cpus: group("cpus", "CPUs", 8),
      marks: group("marks", "marks", 2),
      spans: group("spans", "tracks of spans", 4),
      threads: group("threads", "threads", 8),
    };
    this.fixed = {
      charts: recording.data.charts.map(chartTrack),
      cpus: recording.data.cpus.map((cpu) => cpuTrack(view, cpu)),
      marks: markTracks(recording),
    };
    this.spans = spanTracks(recording).map((each) => ({
      ...each,
      work: each.times.map((times) => new Coverage(times)),
    }));
    this.threads = new ThreadList(recording, 0, invalidate);
    this.overview = new Overview(view, this.threads.coverages());
    this.area.append(
      element("div", "tracks-ruler", this.ruler.element),
      ...Object.values(this.groups).map((each) => each.element),
    );
    view.onChange(this.redraw);
    onThemeChange(invalidate);
    addEventListener("scroll", this.redraw, { passive: true, capture: true });
    addEventListener("resize", this.redraw);
    new ResizeObserver(this.redraw).observe(this.area);
  }

  /** From the top, without the ruler. */
  get tracks(): Track[] {
    return Object.values(this.groups).flatMap(({ shown }) => shown);
  }

  /** The track of what the view has chosen: a span, a slice or a thread. */
  get chosenTrack(): Track | undefined {
    const { span, thread } = this.view.state;
    const holder =
      span && this.spans.find(({ spans }) => spans.some((each) => isSameSpan(span, each)));
    return holder?.track ?? this.threads.trackOf(span?.thread ?? thread ?? -1);
  }

  /** Selects a span, or zooms to whatever else has a length. */
  choose({ span, range }: Target): void {
    if (span) this.view.showSpan(span);
    else if (range && range[1] > range[0]) this.view.showRange(...range);
  }

  /** Keeps the tracks from changing places under a gesture, until it pauses. */
  holdOrder(): void {
    clearTimeout(this.holdTimer);
    this.holdTimer = window.setTimeout(() => {
      this.holdTimer = 0;
      this.redraw();
    }, HOLD_MS);
  }

  draw(): void {
    const { state, search, tree } = this.view;
    const choices = [state.start, state.end, state.event, state.thread, state.process];
    const viewKey = [...choices, this.view.address.get("span")].join();
    const width = this.ruler.canvas.clientWidth;
    if (!width) return;
    const key = [viewKey, width, devicePixelRatio, search].join();
    if (key !== this.drawnKey) {
      this.drawnKey = key;
      this.drawn = new WeakSet();
      const { scale } = this.scene;
      const isSameScale =
        scale.start === state.start && scale.end === state.end && scale.width === width;
      const text = search.trim().toLowerCase();
      this.scene = {
        scale: isSameScale ? scale : new TimeScale(state.start, state.end, width),
        span: state.span,
        search: text,
        matches: text === this.scene.search ? this.scene.matches : tree.search(text),
      };
    }
    if (`${viewKey} ${width}` !== this.arrangedKey && !this.holdTimer) {
      this.arrangedKey = `${viewKey} ${width}`;
      this.arrange();
    }
    // All are measured before any is drawn, since drawing changes labels and so the layout.
    for (const track of [this.ruler, ...this.tracks].filter((each) => this.isDue(each))) {
      if (track === this.ruler) this.overview.draw(width);
      track.draw(this.scene);
      this.drawn.add(track);
    }
    this.onDraw();
  }

  private isDue(track: Track): boolean {
    if (this.drawn.has(track)) return false;
    const { top, bottom } = track.canvas.getBoundingClientRect();
    return track === this.ruler || (bottom > -DRAWN_MARGIN && top < innerHeight + DRAWN_MARGIN);
  }

  private invalidate(): void {
    this.drawnKey = this.arrangedKey = "";
    this.redraw();
  }

  private arrange(): void {
    const { state, recording } = this.view;
    for (const name of ["charts", "cpus", "marks"] as const) {
      this.groups[name].arrange(this.fixed[name], (track) => track);
    }
    const chosen = this.chosenTrack;
    const amounts = new Map(
      this.spans.map((each) => [each, each.work[0].within(state.start, state.end)]),
    );
    const spans = [...this.spans].sort((a, b) => (amounts.get(b) ?? 0) - (amounts.get(a) ?? 0));
    this.groups.spans.arrange(
      spans,
      ({ track }) => track,
      ({ track }) => track === chosen,
    );
    if (this.threads.event !== state.event) {
      this.threads = new ThreadList(recording, state.event, () => this.invalidate());
    }
    this.threads.arrange(this.groups.threads, state, this.scene.scale);
    this.drawn = new WeakSet();
  }
}
