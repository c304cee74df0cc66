// Drawing boxes and their labels on a canvas.
//
// A graph has tens of thousands of thin rectangles, and a canvas takes about a microsecond for
// each. So they are written straight into pixels, which go to the canvas at once, with text on top.

import { element } from "./dom";
import { shorten } from "./labels";
import { type Color, Palette } from "./palette";

export const LABELLED_WIDTH = 34;

const characterWidths = new Map<string, number>();
let font: string | undefined;
let pixelStore = new Int32Array(0);
let unscaled: CanvasRenderingContext2D | undefined;

function contextOf(
  canvas: HTMLCanvasElement,
  columns: number,
  rows: number,
): CanvasRenderingContext2D {
  if (canvas.width !== columns) canvas.width = columns;
  if (canvas.height !== rows) canvas.height = rows;
  return canvas.getContext("2d") as CanvasRenderingContext2D;
}

/** Sizes the canvas and replaces its picture. `width` is the one that the layout gives it. */
export function paint(
  canvas: HTMLCanvasElement,
  width: number,
  height: number,
  draw: (painter: Painter) => void,
): void {
  canvas.style.height = `${height}px`;
  if (!width || !height) return;
  const [columns, rows] = [width, height].map((size) => Math.round(size * devicePixelRatio));
  const painter = new Painter(contextOf(canvas, columns, rows), width, height);
  draw(painter);
  painter.finish();
}

export class Painter {
  readonly palette = Palette.current();
  private readonly pixels: Int32Array<ArrayBuffer>;
  private readonly onTop: (() => void)[] = [];

  constructor(
    private readonly context: CanvasRenderingContext2D,
    readonly width: number,
    readonly height: number,
  ) {
    if (pixelStore.length < width * height) pixelStore = new Int32Array(width * height);
    this.pixels = pixelStore.fill(0, 0, width * height);
    font ??= `11.5px ${getComputedStyle(document.body).fontFamily}`;
    context.font = font;
    context.textBaseline = "middle";
  }

  /** Replaces the pixels, also where the colour is transparent. */
  fill(color: Color, x: number, y: number, width: number, height: number): void {
    const { pixels, width: stride } = this;
    const left = Math.max(0, Math.round(x));
    const length = Math.min(stride, Math.round(x + width)) - left;
    const end = Math.min(this.height, Math.round(y + height)) * stride;
    for (
      let at = Math.max(0, Math.round(y)) * stride + left;
      length > 0 && at < end;
      at += stride
    ) {
      if (length > 16) pixels.fill(color, at, at + length);
      else for (let i = 0; i < length; i++) pixels[at + i] = color;
    }
  }

  /** A bar in each column of pixels. The least is one pixel high. */
  bars(color: Color, floor: number, heights: ArrayLike<number>): void {
    for (let x = 0, next = 1; x < heights.length; x = next++) {
      const height = Math.ceil(heights[x] - 0.01);
      while (next < heights.length && Math.ceil(heights[next] - 0.01) === height) next++;
      if (height > 0) this.fill(color, x, floor - height, next - x, height);
    }
  }

  /** `ink` is the name of a variable in theme.css. */
  text(ink: string, text: string, x: number, y: number, align: CanvasTextAlign = "left"): void {
    this.onTop.push(() => {
      this.context.fillStyle = this.palette.css(ink);
      this.context.textAlign = align;
      this.context.fillText(text, x, y + 0.5);
    });
  }

  /** A box with as much of its label as fits. */
  box(
    color: Color,
    label: string,
    x: number,
    y: number,
    width: number,
    height: number,
    ink = "text",
  ): void {
    this.fill(color, x, y, width >= 2 ? width - 1 : width, height - 1);
    if (width >= LABELLED_WIDTH)
      this.text(ink, this.shorten(label, width - 9), x + 4, y + height / 2);
  }

  outline(x: number, y: number, width: number, height: number): void {
    this.onTop.push(() => {
      this.context.strokeStyle = this.palette.css("text");
      this.context.lineWidth = 1.5;
      this.context.strokeRect(x + 0.75, y + 0.75, Math.max(1, width - 2.5), height - 2.5);
    });
  }

  finish(): void {
    const { context, width, height } = this;
    const bytes = new Uint8ClampedArray(this.pixels.buffer, 0, 4 * width * height);
    const image = new ImageData(bytes, width);
    const { canvas } = context;
    context.setTransform(canvas.width / width, 0, 0, canvas.height / height, 0, 0);
    if (canvas.width === width && canvas.height === height) {
      context.putImageData(image, 0, 0);
    } else {
      unscaled = contextOf(unscaled?.canvas ?? element("canvas"), width, height);
      unscaled.putImageData(image, 0, 0);
      context.clearRect(0, 0, width, height);
      context.imageSmoothingEnabled = false;
      context.drawImage(unscaled.canvas, 0, 0);
    }
    for (const draw of this.onTop) draw();
  }

  shorten(label: string, room: number): string {
    return shorten(label, room, (character) => this.widthOf(character));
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
