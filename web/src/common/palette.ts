// The theme's colours, as the pixels that a `Painter` writes.

import type { Frame, FrameKind } from "./call_tree";
import { element, swatch } from "./dom";

/** The four bytes of a pixel of `ImageData`, as one number. */
export type Color = number;

export const TRANSPARENT: Color = 0;

const HUES = [210, 160, 250, 185, 230, 140, 268, 198, 172, 240, 150];
const HASHED_CHARACTERS = 24;
const CODE_FILL = "linear-gradient(90deg, hsl(150 var(--frame-tone)), hsl(260 var(--frame-tone)))";
const KIND_MEANINGS: [FrameKind, string][] = [
  ["process", "Process"],
  ["kernel", "Kernel"],
  ["off-cpu", "Off the CPU"],
  ["preempted", "Waiting for a CPU"],
];

/** A legend for those kinds of frames that occur. */
export function frameLegend(frames: readonly Frame[]): HTMLElement[] {
  const kinds = new Set(frames.map(({ kind }) => kind));
  const present = KIND_MEANINGS.filter(([kind]) => kinds.has(kind));
  const others = present.map(([kind, meaning]) => swatch(`var(--frame-${kind})`, meaning));
  return [swatch(CODE_FILL, "Function"), ...others];
}

export function withOpacity(color: Color, opacity: number): Color {
  return (color & 0xffffff) | (Math.round(255 * opacity) << 24);
}

/** It keeps what it looks up, since asking the browser for a colour costs more than drawing it. */
export class Palette {
  private static latest?: Palette;
  private readonly theme = document.documentElement.dataset.theme;
  private readonly probe = element("canvas").getContext("2d") as CanvasRenderingContext2D;
  private readonly texts = new Map<string, string>();
  private readonly colors = new Map<string, Color>();
  private readonly byFrames = new WeakMap<readonly Frame[], Int32Array>();
  private readonly hues = HUES.map((hue) => this.parse(`hsl(${hue} ${this.css("frame-tone")})`));

  static current(): Palette {
    if (!Palette.latest || Palette.latest.theme !== document.documentElement.dataset.theme) {
      Palette.latest = new Palette();
    }
    return Palette.latest;
  }

  /** The value of a variable in theme.css. */
  css(name: string): string {
    let text = this.texts.get(name);
    if (text === undefined) {
      text = getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
      this.texts.set(name, text);
    }
    return text;
  }

  color(name: string): Color {
    let color = this.colors.get(name);
    if (color === undefined) {
      color = this.parse(this.css(name));
      this.colors.set(name, color);
    }
    return color;
  }

  /** A cool hue that depends on the name alone, so that it is the same in every graph. */
  hue(name: string): Color {
    let hash = name.length;
    for (let i = Math.max(0, name.length - HASHED_CHARACTERS); i < name.length; i++) {
      hash = (hash * 31 + name.charCodeAt(i)) & 0xffffff;
    }
    return this.hues[hash % this.hues.length];
  }

  /** For each of a tree's frames. */
  frameColors(frames: readonly Frame[]): Int32Array {
    let colors = this.byFrames.get(frames);
    if (!colors) {
      colors = Int32Array.from(frames, ({ name, kind }) =>
        kind === "code" ? this.hue(name) : this.color(`frame-${kind}`),
      );
      this.byFrames.set(frames, colors);
    }
    return colors;
  }

  /** A canvas gives any colour back as `#rrggbb` or `rgba(r, g, b, a)`. */
  private parse(css: string): Color {
    this.probe.fillStyle = css;
    const text = String(this.probe.fillStyle);
    const [red, green, blue, opacity = 1] = text.startsWith("#")
      ? (text.match(/\w\w/g) ?? []).map((digits) => Number.parseInt(digits, 16))
      : (text.match(/[\d.]+/g) ?? []).map(Number);
    return withOpacity(red | (green << 8) | (blue << 16), opacity);
  }
}
