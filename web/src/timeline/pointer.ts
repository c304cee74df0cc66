// Pointing at, panning and zooming the timeline with a mouse, a wheel or a finger.

import { clamp } from "../common/columns";
import { element } from "../common/dom";
import { formatDuration } from "../common/format";
import { hideTooltip, showTooltip } from "../common/tooltip";
import type { Timeline } from "./timeline";
import type { Target } from "./track";

const DRAG_THRESHOLD = 4;
const POINTER_REACH = 3;

interface Drag {
  x: number;
  start: number;
  pans: boolean;
  hasMoved: boolean;
  target?: Target | null;
}

function pointerX({ ruler }: Timeline, event: MouseEvent): number {
  const { left, width } = ruler.canvas.getBoundingClientRect();
  return clamp(event.clientX - left, 0, width);
}

/** `onMove` is told when the pointer takes over from the keyboard. */
export function listenToPointer(timeline: Timeline, onMove: () => void): void {
  const { area, view } = timeline;
  const band = area.appendChild(element("div", "band"));
  band.hidden = true;
  let drag: Drag | null = null;

  const isOnCanvas = (event: Event) => event.target instanceof HTMLCanvasElement;

  function targetOf(event: MouseEvent): Target | null | undefined {
    const row = timeline.tracks.find(({ canvas }) => canvas === event.target)?.rowAt(event.offsetY);
    return row?.targetAt(pointerX(timeline, event), timeline.scene.scale, POINTER_REACH);
  }

  function showBand(from: number, to: number): void {
    band.hidden = false;
    band.style.left = `${timeline.ruler.canvas.offsetLeft + Math.min(from, to)}px`;
    band.style.width = `${Math.abs(to - from)}px`;
  }

  function endHover(): void {
    if (!band.hidden) hideTooltip();
    band.hidden = true;
  }

  function continueDrag(event: PointerEvent, current: Drag): void {
    const x = pointerX(timeline, event);
    const { nsPerPixel } = timeline.scene.scale;
    current.hasMoved ||= Math.abs(x - current.x) > DRAG_THRESHOLD;
    if (!current.hasMoved) return;
    area.setPointerCapture(event.pointerId);
    if (current.pans) {
      endHover();
      timeline.holdOrder();
      view.pan(current.start - view.state.start + (current.x - x) * nsPerPixel);
    } else {
      showBand(current.x, x);
      showTooltip(event, {
        title: formatDuration(Math.abs(x - current.x) * nsPerPixel),
        lines: [],
      });
    }
  }

  area.addEventListener("pointerdown", (event) => {
    if (!isOnCanvas(event) || event.button !== 0) return;
    const pans = event.shiftKey || event.pointerType === "touch";
    drag = {
      x: pointerX(timeline, event),
      start: view.state.start,
      pans,
      hasMoved: false,
      target: targetOf(event),
    };
  });
  area.addEventListener("pointermove", (event) => {
    onMove();
    if (!event.buttons) drag = null;
    if (drag) return continueDrag(event, drag);
    if (!isOnCanvas(event)) return endHover();
    const [x, target] = [pointerX(timeline, event), targetOf(event)];
    const [start, end] = target?.range ?? [0, 0];
    (event.target as Element).classList.toggle("over-target", end > start);
    showBand(x, x);
    showTooltip(event, target);
  });
  area.addEventListener("pointerup", (event) => {
    if (!drag) return;
    const { x, hasMoved, pans, target } = drag;
    const times = [x, pointerX(timeline, event)].map((pixel) => timeline.scene.scale.time(pixel));
    if (hasMoved && !pans) view.showRange(Math.min(...times), Math.max(...times));
    else if (!hasMoved && target) timeline.choose(target);
    drag = null;
    endHover();
  });
  area.addEventListener("pointerleave", endHover);
  area.addEventListener("wheel", (event) => onWheel(timeline, event), { passive: false });
}

/** A plain wheel still scrolls the page. Browsers report a pinch as a wheel with Ctrl. */
function onWheel(timeline: Timeline, event: WheelEvent): void {
  const { view, scene } = timeline;
  const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
  if (event.ctrlKey || event.metaKey) {
    const factor = Math.exp(clamp(event.deltaY * pixels, -40, 40) / 100);
    view.zoom(
      factor,
      view.state.start + (view.length * pointerX(timeline, event)) / scene.scale.width,
    );
  } else if (event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY)) {
    view.pan((event.deltaX || event.deltaY) * pixels * scene.scale.nsPerPixel);
  } else {
    return;
  }
  event.preventDefault();
  timeline.holdOrder();
  hideTooltip();
}
