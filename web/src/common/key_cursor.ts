// Where the keyboard is on a canvas: a frame that stays in sight, with the tooltip beside it.

import { element } from "./dom";
import { hideTooltip, pinTooltip, type Tip } from "./tooltip";

export interface Rectangle {
  x: number;
  y: number;
  width: number;
  height: number;
}

export class KeyCursor {
  private readonly frame = element("div", "key-cursor");

  /** Rectangles are relative to `host`, which must be positioned. */
  constructor(host: HTMLElement) {
    this.frame.hidden = true;
    host.append(this.frame);
  }

  get isShown(): boolean {
    return !this.frame.hidden;
  }

  show({ x, y, width, height }: Rectangle, tip: Tip, scroll = true): void {
    const [left, top] = [`${x}px`, `${y}px`];
    Object.assign(this.frame.style, { left, top, width: `${width}px`, height: `${height}px` });
    this.frame.hidden = false;
    if (scroll) this.frame.scrollIntoView({ block: "nearest" });
    pinTooltip(this.frame, tip);
  }

  hide(): void {
    if (this.isShown) hideTooltip();
    this.frame.hidden = true;
  }
}
