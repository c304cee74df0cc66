// The whole recording in one strip, with the part that the timeline shows. Dragging it pans.

const OVERVIEW_HEIGHT = 30;
const OVERVIEW_BUCKETS = 600;

class Overview {
  constructor(recording, view) {
    Object.assign(this, { recording, view, canvas: byId("overview") });
    this.activity = new Float64Array(OVERVIEW_BUCKETS);
    const buckets = new TimeScale(recording.start, recording.end, OVERVIEW_BUCKETS);
    for (const samples of recording.events[0]?.threads ?? []) {
      const shares = samples.coverage((i) => recording.tree.active[samples.stack[i]])(buckets);
      shares.forEach((share, bucket) => (this.activity[bucket] += share));
    }
    const centreOn = (event) => {
      if (!(event.buttons & 1)) return;
      this.canvas.setPointerCapture(event.pointerId);
      view.pan(this.scale().time(event.offsetX) - (view.start + view.length / 2));
    };
    this.canvas.addEventListener("pointerdown", centreOn);
    this.canvas.addEventListener("pointermove", centreOn);
  }

  scale() {
    return new TimeScale(this.recording.start, this.recording.end, this.canvas.clientWidth);
  }

  draw() {
    const painter = new Painter(this.canvas, OVERVIEW_HEIGHT);
    const scale = this.scale();
    const [left, width] = scale.extent(this.view.start, this.view.end, 3);
    if (this.view.isZoomed) {
      painter.fill(painter.color("selection"), left, 0, width, OVERVIEW_HEIGHT);
    }
    const peak = Math.max(...this.activity) || 1;
    const heights = Array.from({ length: scale.width }, (_, x) => {
      const weight = this.activity[Math.floor((x / scale.width) * OVERVIEW_BUCKETS)];
      return ((OVERVIEW_HEIGHT - 8) * weight) / peak;
    });
    painter.bars(painter.color("overview"), OVERVIEW_HEIGHT, heights);
    for (const { start, end } of this.recording.slowSpans) {
      const [x, spanWidth] = scale.extent(start, end, 3);
      painter.fill(painter.color("alert"), x, 1, spanWidth, 4);
    }
    for (const x of this.view.isZoomed ? [left, left + width - 1] : []) {
      painter.fill(painter.color("accent"), x, 0, 1, OVERVIEW_HEIGHT);
    }
  }
}
