// The page's one tooltip.

import { clamp } from "./columns";
import { element } from "./dom";

export interface Tip {
  title: string;
  /** Empty lines are left out. */
  lines: (string | false | undefined)[];
}

let box: HTMLElement | undefined;
let anchor: HTMLElement | undefined;

function fill({ title, lines }: Tip): HTMLElement {
  if (!box) {
    box = document.body.appendChild(element("div", "tooltip"));
    box.setAttribute("role", "tooltip");
    box.setAttribute("aria-live", "polite");
    const onScroll = () => (anchor && box ? placeAt(box, anchor) : hideTooltip());
    addEventListener("scroll", onScroll, { passive: true, capture: true });
  }
  const rows = lines.flatMap((line) => (line ? [element("div", "", line)] : []));
  box.replaceChildren(element("strong", "", title), ...rows);
  box.hidden = false;
  return box;
}

/** Below `bottom` if there is room, and else above `top`. */
function place(tooltip: HTMLElement, x: number, top: number, bottom: number): void {
  const { clientWidth, clientHeight } = document.documentElement;
  const { offsetWidth, offsetHeight } = tooltip;
  const fitsBelow = bottom + offsetHeight + 6 < clientHeight;
  tooltip.style.left = `${clamp(x, 8, clientWidth - offsetWidth - 8)}px`;
  tooltip.style.top = `${fitsBelow ? bottom : top - offsetHeight}px`;
}

function placeAt(tooltip: HTMLElement, target: HTMLElement): void {
  const { left, top, bottom } = target.getBoundingClientRect();
  place(tooltip, left + 8, top - 6, bottom + 6);
}

/** Shows a tip beside the pointer, or hides the tooltip when there is none. */
export function showTooltip(pointer: MouseEvent, tip: Tip | null | undefined): void {
  hideTooltip();
  if (tip) place(fill(tip), pointer.clientX + 14, pointer.clientY - 10, pointer.clientY + 18);
}

/** Shows a tip beside an element, and keeps it there while the page scrolls. */
export function pinTooltip(target: HTMLElement, tip: Tip): void {
  anchor = target;
  placeAt(fill(tip), target);
}

export function hideTooltip(): void {
  anchor = undefined;
  if (box) box.hidden = true;
}
