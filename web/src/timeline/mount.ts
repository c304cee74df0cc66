// The timeline with its toolbar, keys, legend, and the details of the selected span.

import "./timeline.css";
import { button, element, labelled, setText, swatch } from "../common/dom";
import { formatDuration, formatMoment } from "../common/format";
import { type Binding, bindKeys, focusQuietly, onKeyboardFocus } from "../common/keys";
import { frameLegend } from "../common/palette";
import { isSameSpan, lengthOf, type Recording, type Span } from "../recording/recording";
import type { RecordingView } from "../recording/recording_view";
import { TimelineCursor } from "./cursor";
import { listenToPointer } from "./pointer";
import { Timeline } from "./timeline";

const ZOOM_STEP = 1.6;
const PAN_STEP = 0.2;
const HINT = "Drag to zoom in, Shift-drag to pan. The flame graph follows.";

/** Spans to visit one after the other, with a button and a key. */
interface Tour {
  key: string;
  does: string;
  labels: [first: string, next: string];
  spans(): Span[];
}

function toursOf(recording: Recording): Tour[] {
  const noun = recording.taskThreads.length ? "task" : "slice";
  const spans: Tour = {
    key: "N",
    does: "Go to the next slowest span",
    labels: ["Slowest span", "Next slowest"],
    spans: () => recording.notableSpans(),
  };
  const tasks: Tour = {
    key: "T",
    does: `Go to the next longest ${noun}`,
    labels: [`Longest ${noun}`, `Next ${noun}`],
    spans: () => recording.longestTasks(),
  };
  return [...(recording.spans.length ? [spans] : []), ...(recording.slices.size ? [tasks] : [])];
}

function legendOf(recording: Recording): HTMLElement {
  const { slowSpans, slices, tree, data } = recording;
  const hasLongTasks = [...slices.values()].some((rows) => rows.some(({ long }) => long.length));
  const slow = [slowSpans.length && "Slow span", hasLongTasks && "Long task"]
    .filter(Boolean)
    .join(" or ");
  const entries = [swatch("var(--busy)", "Share of time at work"), ...frameLegend(tree.frames)];
  if (data.cpus.some(({ interrupts }) => interrupts))
    entries.push(swatch("var(--series-2)", "Interrupt"));
  if (slow) entries.push(swatch("var(--slower)", slow.replace("or L", "or l")));
  return element("div", "legend", ...entries);
}

/** Unlike a tooltip, this stays, and its text can be copied. */
function selectionOf(view: RecordingView): HTMLElement {
  const box = element("div", "timeline-selection");
  let shown: Span | null | undefined;
  view.onChange(() => {
    const { span } = view.state;
    if (span === shown) return;
    shown = span;
    box.hidden = !span;
    if (!span) return;
    const start = formatMoment(span.start, Math.min(1e6, lengthOf(span) / 10 || 1));
    const thread = view.recording.data.threads[span.thread]?.label;
    const facts = ` ${formatDuration(lengthOf(span))}, from ${start}${thread ? `, on ${thread}` : ""}`;
    const args = view.recording.argsLines(span.args).map((line) => element("code", "", line));
    box.replaceChildren(element("span", "", element("strong", "", span.name), facts), ...args);
  });
  return box;
}

export function mountTimeline(host: HTMLElement, view: RecordingView): void {
  const timeline = new Timeline(view);
  const cursor = new TimelineCursor(timeline);
  const { area } = timeline;
  const zoom = (factor: number) => () => view.zoom(factor, cursor.pivot);
  const pan = (share: number) => () => view.pan(share * view.length);
  const [zoomIn, zoomOut, showAll] = [zoom(1 / ZOOM_STEP), zoom(ZOOM_STEP), () => view.showAll()];

  function revealChosen(): void {
    timeline.draw();
    const { top, bottom } = host.getBoundingClientRect();
    if (top > 0 && bottom > innerHeight) host.scrollIntoView(); // for the stacks below a span
    const track = timeline.chosenTrack?.element;
    // Of a track that is taller than the window, the top matters.
    for (const part of [track, track?.querySelector(".track-label > *")])
      part?.scrollIntoView({ block: "nearest" });
    cursor.goToChosen();
  }

  const tours = toursOf(view.recording).map((tour) => {
    let spans: Span[] | undefined;
    const position = () => {
      const { span } = view.state;
      if (span) spans ??= tour.spans();
      return span && spans ? spans.findIndex((each) => isSameSpan(span, each)) : -1;
    };
    const next = () => {
      spans ??= tour.spans();
      view.showSpan(spans[(position() + 1) % spans.length]);
      revealChosen();
    };
    const control = button(tour.labels[0], next);
    let labelledFor: Span | null = null;
    view.onChange(() => {
      if (labelledFor !== view.state.span) setText(control, tour.labels[Number(position() >= 0)]);
      labelledFor = view.state.span;
    });
    return { control, binding: { keys: { [tour.key]: next }, does: tour.does } };
  });

  const wider = [labelled(button("−", zoomOut), "Zoom out"), button("Show all", showAll)];
  view.onChange(() => {
    for (const control of wider)
      control.setAttribute("aria-disabled", String(!view.isZoomed && !view.state.span));
  });
  const controls = [
    ...tours.map(({ control }) => control),
    wider[0],
    labelled(button("+", zoomIn), "Zoom in"),
    wider[1],
  ];
  host.replaceChildren(
    element(
      "div",
      "toolbar",
      element("h2", "", "Timeline"),
      element("span", "muted", HINT),
      ...controls,
    ),
    timeline.overview.element,
    area,
    selectionOf(view),
    legendOf(view.recording),
  );

  const anywhere: Binding[] = [
    {
      keys: { W: zoomIn, S: zoomOut },
      gesture: "Ctrl-wheel",
      does: "Zoom the timeline in, and out",
    },
    {
      keys: { A: pan(-PAN_STEP), D: pan(PAN_STEP) },
      gesture: "Shift-drag",
      does: "Pan the timeline",
    },
    { keys: { 0: showAll }, does: "Show the whole recording" },
    ...tours.map(({ binding }) => binding),
  ];
  const focused: Binding[] = [
    {
      keys: { ArrowUp: () => cursor.moveRows(-1), ArrowDown: () => cursor.moveRows(1) },
      does: "Go to the row above, or below",
    },
    {
      keys: { ArrowLeft: () => cursor.moveAlong(-1), ArrowRight: () => cursor.moveAlong(1) },
      does: "Move along the row",
    },
    {
      keys: { Enter: () => cursor.choose() },
      gesture: "click",
      does: "Zoom to the span or the call",
    },
    { keys: { "+": zoomIn, "=": zoomIn, "-": zoomOut }, does: "Zoom around the cursor" },
    { keys: { Escape: showAll }, does: "Show the whole recording" },
    { gesture: "Drag", does: "Zoom to a range" },
  ];
  bindKeys(document.body, "Anywhere", anywhere);
  bindKeys(area, "In the timeline", focused);
  labelled(area, "Timeline. Arrow keys move, Enter zooms in, Escape shows all.");
  area.tabIndex = 0;
  area.setAttribute("role", "application");
  onKeyboardFocus(area, () => cursor.show());
  area.addEventListener("blur", () => cursor.hide());
  listenToPointer(timeline, () => cursor.hide());
  timeline.onDraw = () => cursor.refresh();
  view.timeline.reveal = () => {
    host.scrollIntoView();
    revealChosen();
    focusQuietly(area);
  };
}
