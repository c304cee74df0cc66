// Drawing on a canvas, sharply and in the colours of the current theme.

import type { Frame, FrameKind } from "./call_tree";
import { swatch } from "./dom";

export const LABELLED_WIDTH = 34;

const HUES = [210, 160, 250, 185, 230, 140, 268, 198, 172, 240, 150];
const CODE_FILL = "linear-gradient(90deg, hsl(150 var(--frame-tone)), hsl(260 var(--frame-tone)))";
const KIND_MEANINGS: [FrameKind, string][] = [
  ["process", "Process"],
  ["kernel", "Kernel"],
  ["off-cpu", "Off the CPU"],
  ["preempted", "Waiting for a CPU"],
];

// Asking the browser for a colour or a width costs more than drawing with it.
const colors = new Map<string, string>();
const fadedColors = new Map<string, string>();
const characterWidths = new Map<string, number>();
let colorsTheme: string | undefined;
let font: string | undefined;

/** A legend for those kinds of frames that occur. */
export function frameLegend(frames: readonly Frame[]): HTMLElement[] {
  const kinds = new Set(frames.map(({ kind }) => kind));
  const present = KIND_MEANINGS.filter(([kind]) => kinds.has(kind));
  const others = present.map(([kind, meaning]) => swatch(`var(--frame-${kind})`, meaning));
  return [swatch(CODE_FILL, "Function"), ...others];
}

export class Painter {
  readonly context: CanvasRenderingContext2D;
  private readonly hues: string[];
  private readonly slivers = new Map<string, number[]>();
  private inUse = "";

  /** Sizes and clears the canvas. `width` is the one that the page's layout gives it. */
  constructor(
    canvas: HTMLCanvasElement,
    readonly width: number,
    readonly height: number,
  ) {
    const [columns, rows] = [width, height].map((size) => Math.round(size * devicePixelRatio));
    if (canvas.width !== columns) canvas.width = columns;
    if (canvas.height !== rows) canvas.height = rows;
    canvas.style.height = `${height}px`;
    const { theme } = document.documentElement.dataset;
    if (theme !== colorsTheme) colors.clear();
    colorsTheme = theme;
    font ??= `11.5px ${getComputedStyle(document.body).fontFamily}`;
    this.context = canvas.getContext("2d") as CanvasRenderingContext2D;
    this.context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    this.context.clearRect(0, 0, width + 1, height + 1);
    this.context.font = font;
    this.context.textBaseline = "middle";
    this.hues = HUES.map((hue) => this.plain(`hsl(${hue} ${this.color("frame-tone")})`));
  }

  /** The value of a variable in theme.css. */
  color(name: string): string {
    let value = colors.get(name);
    if (value === undefined) {
      value = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
      colors.set(name, value);
    }
    return value;
  }

  /** The colour as `#rrggbb`, which a canvas parses several times faster. */
  private plain(color: string): string {
    if (!colors.has(color)) {
      this.use(color);
      colors.set(color, String(this.context.fillStyle));
    }
    return colors.get(color) ?? color;
  }

  /** A cool hue that depends on the name alone, so that it is the same in every graph. */
  hue(name: string): string {
    let hash = name.length;
    for (let i = Math.max(0, name.length - 24); i < name.length; i++) {
      hash = (hash * 31 + name.charCodeAt(i)) & 0xffffff;
    }
    return this.hues[hash % this.hues.length];
  }

  frameColor({ name, kind }: Frame): string {
    return kind === "code" ? this.hue(name) : this.color(`frame-${kind}`);
  }

  /** The colour, a little transparent. */
  faded(color: string): string {
    let value = fadedColors.get(color);
    if (value === undefined) {
      value = `${this.plain(color)}a0`;
      fadedColors.set(color, value);
    }
    return value;
  }

  /** A box of one pixel's width. It waits for `flushSlivers`, since a change of colour is slow. */
  sliver(color: string, x: number, y: number, height: number): void {
    const queue = this.slivers.get(color);
    if (queue) queue.push(x, y, height);
    else this.slivers.set(color, [x, y, height]);
  }

  flushSlivers(): void {
    for (const [color, queue] of this.slivers) {
      for (let i = 0; i < queue.length; i += 3)
        this.fill(color, queue[i], queue[i + 1], 1, queue[i + 2]);
    }
    this.slivers.clear();
  }

  use(color: string): void {
    if (color !== this.inUse) this.context.fillStyle = this.inUse = color;
  }

  /** A bar in each column of pixels. */
  bars(color: string, floor: number, heights: ArrayLike<number>): void {
    for (let x = 0, next = 1; x < heights.length; x = next++) {
      const height = Math.ceil(heights[x] - 0.01);
      while (Math.ceil(heights[next] - 0.01) === height) next++;
      if (height > 0) this.fill(color, x, floor - height, next - x, height);
    }
  }

  fill(color: string, x: number, y: number, width: number, height: number): void {
    this.use(color);
    this.context.fillRect(x, y, width, height);
  }

  text(color: string, text: string, x: number, y: number, align: CanvasTextAlign = "left"): void {
    this.use(color);
    this.context.textAlign = align;
    this.context.fillText(text, x, y + 0.5);
  }

  /** A box with as much of its label as fits. */
  box(
    color: string,
    label: string,
    x: number,
    y: number,
    width: number,
    height: number,
    ink = "text",
  ): void {
    this.fill(color, x, y, width >= 2 ? width - 1 : width, height - 1);
    if (width < LABELLED_WIDTH) return;
    this.text(this.color(ink), this.shorten(label, width - 9), x + 4, y + height / 2);
  }

  outline(x: number, y: number, width: number, height: number): void {
    this.context.strokeStyle = this.color("text");
    this.context.lineWidth = 1.5;
    this.context.strokeRect(x + 0.75, y + 0.75, Math.max(1, width - 2.5), height - 2.5);
  }

  shorten(label: string, room: number): string {
    const roomBeforeDots = room - this.widthOf("…");
    let [used, kept] = [0, 0];
    for (const character of label) {
      used += this.widthOf(character);
      if (used > room) return kept > 1 ? `${label.slice(0, kept)}…` : "";
      if (used <= roomBeforeDots) kept += character.length;
    }
    return label;
  }

  private widthOf(character: string): number {
    let width = characterWidths.get(character);
    if (width === undefined) {
      width = this.context.measureText(character).width;
      characterWidths.set(character, width);
    }
    return width;
  }
}
