// Drawing on a canvas, sharply and in the colours of the current theme.

const HUES = [210, 160, 250, 185, 230, 140, 268, 198, 172, 240, 150];
const LABELLED_WIDTH = 34;

class Painter {
  /** Sizes and clears the canvas. */
  constructor(canvas, height) {
    canvas.style.height = `${height}px`;
    this.width = canvas.clientWidth;
    this.height = height;
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(height * devicePixelRatio);
    this.context = canvas.getContext("2d");
    this.style = getComputedStyle(canvas);
    this.colors = new Map();
    this.hues = HUES.map((hue) => this.plain(`hsl(${hue} ${this.color("frame-tone")})`));
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = `11.5px ${this.style.fontFamily}`;
    this.context.textBaseline = "middle";
  }

  /** The value of a variable in theme.css. */
  color(name) {
    if (!this.colors.has(name)) this.colors.set(name, this.style.getPropertyValue(`--${name}`));
    return this.colors.get(name);
  }

  /** The colour as `#rrggbb`, which a canvas parses several times faster. */
  plain(color) {
    this.context.fillStyle = color;
    return this.context.fillStyle;
  }

  /** Cool hues for a program's code, far apart for neighbouring indexes. */
  hue(index) {
    return this.hues[index % this.hues.length];
  }

  frameColor(frame) {
    return frame.kind === "code" ? this.hue(frame.index) : this.color(`frame-${frame.kind}`);
  }

  use(color) {
    if (color !== this.inUse) this.context.fillStyle = this.inUse = color;
  }

  /** A bar in each column of pixels, as one shape. */
  bars(color, floor, heights) {
    this.use(color);
    this.context.beginPath();
    this.context.moveTo(0, floor);
    heights.forEach((height, x) => {
      if (height === heights[x - 1]) return;
      this.context.lineTo(x, floor - (heights[x - 1] ?? 0));
      this.context.lineTo(x, floor - height);
    });
    this.context.lineTo(heights.length, floor - heights[heights.length - 1]);
    this.context.lineTo(heights.length, floor);
    this.context.fill();
  }

  fill(color, x, y, width, height) {
    this.use(color);
    this.context.fillRect(x, y, width, height);
  }

  text(color, text, x, y, align = "left") {
    this.use(color);
    this.context.textAlign = align;
    this.context.fillText(text, x, y + 0.5);
  }

  /** A box with as much of its label as fits. */
  box(color, label, x, y, width, height, ink = "text") {
    this.fill(color, x, y, width > 3 ? width - 1 : width, height - 1);
    if (width < LABELLED_WIDTH) return;
    this.text(this.color(ink), this.shorten(label, width - 9), x + 4, y + height / 2);
  }

  outline(x, y, width, height) {
    this.context.strokeStyle = this.color("text");
    this.context.lineWidth = 1.5;
    this.context.strokeRect(x + 0.75, y + 0.75, Math.max(1, width - 2.5), height - 2.5);
  }

  shorten(label, room) {
    let text = label.slice(0, room / 3);
    const width = this.context.measureText(text).width;
    if (width <= room && text === label) return label;
    text = text.slice(0, (text.length * room) / width);
    while (text && this.context.measureText(`${text}…`).width > room) text = text.slice(0, -1);
    return text.length > 1 ? `${text}…` : "";
  }
}
