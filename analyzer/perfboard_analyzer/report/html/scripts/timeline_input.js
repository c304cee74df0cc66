// Panning and zooming the timeline with a pointer, a wheel, keys and buttons.

const DRAG_THRESHOLD = 4;
const ZOOM_STEP = 1.6;
const PAN_STEP = 0.2;

function listenToTimeline(timeline, view) {
  listenToTimelinePointer(timeline, view);
  listenToTimelineWheel(timeline, view);

  const spans = timeline.recording.longestSpans();
  const nextSpan = () =>
    spans.length && view.showSpan(spans[(spans.indexOf(view.span) + 1) % spans.length]);
  const [zoomIn, zoomOut] = [1 / ZOOM_STEP, ZOOM_STEP].map((factor) => () => view.zoom(factor));
  const [left, right] = [-PAN_STEP, PAN_STEP].map((share) => () => view.pan(share * view.length));
  const reset = () => view.showAll();

  onKeys(document.body, { w: zoomIn, s: zoomOut, a: left, d: right, 0: reset, n: nextSpan });
  onKeys(byId("tracks"), {
    "+": zoomIn, "=": zoomIn, "-": zoomOut, ArrowLeft: left, ArrowRight: right, Escape: reset,
  });
  const buttons = { in: zoomIn, out: zoomOut, reset, span: nextSpan };
  for (const [name, action] of Object.entries(buttons)) {
    byId(`timeline-${name}`).addEventListener("click", action);
  }
  const nameSpanButton = () => {
    byId("timeline-span").textContent = spans.includes(view.span) ? "Next slowest" : "Slowest span";
  };
  byId("timeline-span").hidden = !spans.length;
  view.onChange(nameSpanButton);
  nameSpanButton();
}

function pointerX(timeline, event) {
  const { left, width } = timeline.ruler.canvas.getBoundingClientRect();
  return clamp(event.clientX - left, 0, width);
}

function listenToTimelinePointer(timeline, view) {
  const [area, band] = [byId("tracks"), byId("band")];
  let drag = null;

  function targetOf(event) {
    const scale = timeline.scale();
    const track = timeline.trackByCanvas.get(event.target);
    return track?.targetAt(scale.time(pointerX(timeline, event)), event.offsetY, scale);
  }

  function showBand(from, to) {
    band.hidden = false;
    band.style.left = `${timeline.ruler.canvas.offsetLeft + Math.min(from, to)}px`;
    band.style.width = `${Math.abs(to - from)}px`;
  }

  function continueDrag(event, x) {
    const { nsPerPixel } = timeline.scale();
    drag.moved ||= Math.abs(x - drag.x) > DRAG_THRESHOLD;
    if (!drag.moved) return;
    area.setPointerCapture(event.pointerId);
    if (drag.pans) {
      endHover();
      view.pan(drag.start - view.start + (drag.x - x) * nsPerPixel);
    } else {
      showBand(drag.x, x);
      showTooltip(event, { title: formatDuration(Math.abs(x - drag.x) * nsPerPixel), lines: [] });
    }
  }

  function endHover() {
    band.hidden = true;
    hideTooltip();
  }

  area.addEventListener("pointerdown", (event) => {
    if (!timeline.trackByCanvas.has(event.target) || event.button !== 0) return;
    const pans = event.shiftKey || event.pointerType === "touch";
    drag = { x: pointerX(timeline, event), start: view.start, pans, target: targetOf(event) };
  });
  area.addEventListener("pointermove", (event) => {
    const x = pointerX(timeline, event);
    if (!event.buttons) drag = null;
    if (drag) return continueDrag(event, x);
    if (!timeline.trackByCanvas.has(event.target)) return endHover();
    const target = targetOf(event);
    event.target.classList.toggle("over-target", Boolean(target?.span ?? target?.range));
    showBand(x, x);
    showTooltip(event, target);
  });
  area.addEventListener("pointerup", (event) => {
    if (!drag) return;
    const { x, moved, pans, target } = drag;
    const times = [x, pointerX(timeline, event)].map((pixel) => timeline.scale().time(pixel));
    if (moved && !pans) view.showRange(Math.min(...times), Math.max(...times));
    else if (!moved && target?.span) view.showSpan(target.span);
    else if (!moved && target?.range) view.showRange(...target.range);
    drag = null;
    endHover();
  });
  area.addEventListener("pointerleave", endHover);
}

/** A plain wheel still scrolls the page. Browsers report a pinch as a wheel with Ctrl. */
function listenToTimelineWheel(timeline, view) {
  const onWheel = (event) => {
    const scale = timeline.scale();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    if (event.ctrlKey || event.metaKey) {
      const factor = Math.exp(clamp(event.deltaY * pixels, -40, 40) / 100);
      view.zoom(factor, scale.time(pointerX(timeline, event)));
    } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
      view.pan((event.deltaX || event.deltaY) * pixels * scale.nsPerPixel);
    } else {
      return;
    }
    event.preventDefault();
    hideTooltip();
  };
  byId("tracks").addEventListener("wheel", onWheel, { passive: false });
}
