// One row of the timeline: a label, and a canvas on the shared time axis.
// A subclass has `height`, `paint(painter, scale)` and `targetAt(time, y, scale)`, which gives
// `{title, lines}` for a tooltip, and with it the `span` or `range` that a click zooms to.

class TimeScale {
  constructor(start, end, width) {
    Object.assign(this, { start, end, width, nsPerPixel: (end - start) / width });
  }

  time(x) {
    return this.start + x * this.nsPerPixel;
  }

  x(time) {
    return (time - this.start) / this.nsPerPixel;
  }

  /** The visible part of a stretch as `[x, width]`, widened so that it cannot vanish. */
  extent(start, end, minimumWidth = 1) {
    const left = Math.max(0, Math.floor(this.x(start)));
    return [left, Math.max(minimumWidth, Math.min(this.width, Math.round(this.x(end))) - left)];
  }

  moment(time) {
    return formatMoment(time, this.nsPerPixel, this.end);
  }

  /** Round times about 110 pixels apart. */
  ticks() {
    const power = 10 ** Math.floor(Math.log10(110 * this.nsPerPixel));
    const step = power * [1, 2, 5, 10].find((n) => n * power >= 90 * this.nsPerPixel);
    const times = [];
    for (let n = Math.ceil(this.start / step); n * step < this.end; n++) times.push(n * step);
    return { step, times };
  }
}

class Track {
  constructor(title, detail, labelTag = "div") {
    this.detail = element("small", "", detail);
    this.label = element(labelTag, "track-label", element("span", "", title), this.detail);
    this.label.title = `${title} ${detail}`;
    this.canvas = element("canvas", "");
    this.row = element("div", "track", this.label, this.canvas);
  }

  draw(scale) {
    const painter = new Painter(this.canvas, this.height);
    for (const time of scale.ticks().times) {
      painter.fill(painter.color("grid"), Math.round(scale.x(time)), 0, 1, this.height);
    }
    this.paint(painter, scale);
  }
}

class RulerTrack extends Track {
  height = 22;

  paint(painter, scale) {
    const { step, times } = scale.ticks();
    this.detail.textContent = `${formatDuration(scale.end - scale.start)} shown`;
    for (const time of times.filter((time) => scale.x(time) < scale.width - 50)) {
      const text = formatMoment(time, step, scale.end);
      painter.text(painter.color("muted"), text, scale.x(time) + 5, this.height / 2);
    }
  }

  targetAt() {
    return null;
  }
}
