// One thread: how busy it was, and when opened, its stacks over time.
// The work of drawing depends on the width in pixels, not on the number of samples.

const BUSY_HEIGHT = 36;
const STACK_ROW = 17;
const STACK_MAX_ROWS = 30;
const DEPTH_PROBES = 500;
const NO_STRETCHES = Object.assign(new Stretches([], []), { stack: [] });

class ThreadTrack extends Track {
  constructor(recording, thread, samples, redraw) {
    const { name, detail } = recording.threads[thread];
    super(name, detail, "button");
    Object.assign(this, { recording, thread, tree: recording.tree, matches: null });
    this.samples = samples ?? NO_STRETCHES;
    this.waits = recording.waits.find((waits) => waits.thread === thread) ?? NO_STRETCHES;
    this.setOpen(false);
    this.label.addEventListener("click", () => {
      this.setOpen(!this.isOpen);
      redraw();
    });
  }

  setOpen(isOpen) {
    this.isOpen = isOpen;
    this.label.setAttribute("aria-expanded", isOpen);
    if (isOpen) this.rowCount ??= this.usualDepth();
    this.height = BUSY_HEIGHT + (isOpen ? this.rowCount * STACK_ROW + 5 : 0);
  }

  /** A stack's nodes without the kernel's inner calls, which would triple the track's height. */
  shownPath(stack) {
    const path = this.tree.path(stack);
    const isKernel = (node) => this.tree.frameOf(node).kind === "kernel";
    if (this.tree.frameOf(stack).kind === "idle") return [];
    return isKernel(path[0]) ? path : path.filter((node) => node === stack || !isKernel(node));
  }

  usualDepth() {
    const depthOf = ({ stack }) => {
      const step = Math.ceil(stack.length / DEPTH_PROBES);
      const probes = Array.from(stack.filter((_, i) => i % step === 0));
      const depths = probes.map((node) => this.shownPath(node).length).sort((a, b) => a - b);
      return depths[Math.floor(0.99 * depths.length)] ?? 0;
    };
    return clamp(Math.max(depthOf(this.samples), depthOf(this.waits)) + 1, 2, STACK_MAX_ROWS);
  }

  /** The nodes to draw, one to a row. The innermost is always among them. */
  rowsOf(stack) {
    const path = this.shownPath(stack);
    return path.length > this.rowCount ? [...path.slice(0, this.rowCount - 1), stack] : path;
  }

  /** The share of a range that the thread ran for, and the share that it waited for a CPU. */
  sharesIn(from, to) {
    const { tree, samples, waits } = this;
    const kindOf = (stretches, i) => tree.frameOf(stretches.stack[i]).kind;
    this.covered ??= {
      sampled: samples.coverage((i) => !["idle", "off-cpu"].includes(kindOf(samples, i))),
      waited: waits.coverage(() => true),
      preempted: waits.coverage((i) => kindOf(waits, i) === "preempted"),
    };
    const share = (name) => this.covered[name](from, to) / (to - from);
    return [clamp(share("sampled"), 0, 1 - share("waited")), share("preempted")];
  }

  /** The wait or the sample that a pixel shows, as `[stretches, index]`; the index may be -1. */
  shownAt(time, scale) {
    const wait = this.waits.firstIn(time, time);
    if (wait >= 0) return [this.waits, wait];
    const sample = this.samples.firstIn(time, time);
    const half = scale.nsPerPixel / 2;
    return [this.samples, sample >= 0 ? sample : this.samples.firstIn(time - half, time + half)];
  }

  paint(painter, scale) {
    const [floor, tallest] = [BUSY_HEIGHT - 5, BUSY_HEIGHT - 12];
    for (let x = 0; x < scale.width; x++) {
      const [ran, queued] = this.sharesIn(scale.time(x), scale.time(x + 1)).map((s) => s * tallest);
      if (ran) painter.fill(painter.color("busy"), x, floor - ran, 1, ran);
      if (queued) painter.fill(painter.color("frame-preempted"), x, floor - ran - queued, 1, queued);
    }
    if (this.isOpen) this.paintStacks(painter, scale);
  }

  paintStacks(painter, scale) {
    this.boxes = Array.from({ length: this.rowCount }, () => []);
    const rowsByStack = new Map([[undefined, []]]);
    for (let x = 0; x < scale.width; x++) {
      const [stretches, index] = this.shownAt(scale.time(x + 0.5), scale);
      const stack = stretches.stack[index];
      if (!rowsByStack.has(stack)) rowsByStack.set(stack, this.rowsOf(stack));
      rowsByStack.get(stack).forEach((node, row) => {
        const last = this.boxes[row][this.boxes[row].length - 1];
        if (last?.node === node && last.right === x) last.right++;
        else this.boxes[row].push({ node, left: x, right: x + 1 });
      });
    }
    this.boxes.forEach((boxes, row) => {
      for (const { node, left, right } of boxes) {
        const frame = this.tree.frameOf(node);
        const found = this.matches?.[frame.index] ? "match" : "frame-dimmed";
        const color = this.matches ? painter.color(found) : painter.frameColor(frame);
        painter.box(color, frame.name, left, BUSY_HEIGHT + row * STACK_ROW, right - left, STACK_ROW);
      }
    });
  }

  targetAt(time, y, scale) {
    const [stretches, index] = this.shownAt(time, scale);
    if (index < 0) return null;
    const stack = stretches.stack[index];
    const isWait = stretches === this.waits;
    const x = scale.x(time);
    const row = this.isOpen && this.boxes?.[Math.floor((y - BUSY_HEIGHT) / STACK_ROW)];
    const box = row && row.find(({ left, right }) => left <= x && x < right);
    if (y >= BUSY_HEIGHT && !box) return null;
    const node = box ? box.node : stack;
    if (isWait && node === stack) return this.describeWait(index, scale);
    const { name, place } = this.tree.frameOf(node);
    const lines = [`At ${scale.moment(time)}`, this.callers(this.tree.parent[node], "Called by"), place];
    return { title: name, lines, range: box && [scale.time(box.left), scale.time(box.right)] };
  }

  describeWait(index, scale) {
    const { start, end, stack, waker, wakerStack } = this.waits;
    const wokenBy = this.recording.threads[waker?.[index]];
    const lines = [
      `${formatDuration(end[index] - start[index])}, from ${scale.moment(start[index])}`,
      this.callers(this.tree.parent[stack[index]], "In"),
      wokenBy && `Woken by ${wokenBy.label}`,
      wokenBy && this.callers(wakerStack[index], "from"),
    ];
    return { title: this.tree.frameOf(stack[index]).name, lines, range: [start[index], end[index]] };
  }

  /** The innermost few functions of a stack, the program's own if it has any. */
  callers(stack, introduction) {
    const frames = this.tree.path(stack).map((node) => this.tree.frameOf(node));
    const own = frames.filter(({ kind }) => kind !== "kernel");
    const names = (own.length ? own : frames).slice(-3).map(({ name }) => name);
    return names.length > 0 && `${introduction} ${names.reverse().join(" ← ")}`;
  }
}
