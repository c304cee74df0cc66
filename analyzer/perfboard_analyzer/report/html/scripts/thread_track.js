// One thread: how busy it was, and when opened, its stacks over time.
// The work of drawing depends on the width in pixels, not on the number of samples.

const BUSY_HEIGHT = 36;
const STACK_ROW = 17;
const STACK_MAX_ROWS = 18;
const SHARED_ROWS = 2;
const SAMPLES_TRIED = 32; // in one pixel, for one that shows active work
const DEPTH_PROBES = 500;

class ThreadTrack extends Track {
  constructor(recording, thread, samples, redraw) {
    const { name, detail } = recording.threads[thread];
    super(name, detail, "button");
    Object.assign(this, { recording, thread, tree: recording.tree, matches: null });
    this.samples = samples ?? NO_STRETCHES;
    this.waits = recording.waitsOf(thread);
    this.setOpen(false);
    this.label.addEventListener("click", () => {
      this.setOpen(!this.isOpen);
      redraw();
    });
  }

  setOpen(isOpen) {
    this.isOpen = isOpen;
    this.label.setAttribute("aria-expanded", isOpen);
    if (isOpen && !this.rowCount) this.chooseRows();
    this.height = BUSY_HEIGHT + (isOpen ? this.rowCount * STACK_ROW + 5 : 0);
  }

  /** A stack's nodes without the kernel's inner calls, which would triple the track's height. */
  outline(stack) {
    const path = this.tree.path(stack);
    const isKernel = (node) => this.tree.frameOf(node).kind === "kernel";
    if (this.tree.frameOf(stack).kind === "idle") return [];
    return isKernel(path[0]) ? path : path.filter((node) => node === stack || !isKernel(node));
  }

  /** Chooses the rows from some of the stacks. Most outer calls that they all share get none. */
  chooseRows() {
    const probe = (stacks) => {
      const step = Math.ceil(stacks.length / DEPTH_PROBES);
      return Array.from(stacks.filter((_, i) => i % step === 0), (node) => this.outline(node));
    };
    const active = this.samples.stack.filter((node) => this.tree.active[node]);
    const paths = [...probe(active), ...probe(this.waits.stack).filter((p) => p.length > 1)];
    const counts = new Map();
    for (const node of paths.flat()) counts.set(node, (counts.get(node) ?? 0) + 1);
    const shared = [...counts.keys()].filter((node) => counts.get(node) >= 0.99 * paths.length);
    this.hidden = new Set(shared.sort((a, b) => a - b).slice(0, -SHARED_ROWS));
    const depthOf = (path) => path.filter((node) => !this.hidden.has(node)).length;
    const usual = paths.map(depthOf).sort((a, b) => a - b)[Math.floor(0.97 * paths.length)] ?? 0;
    const rare = this.stacksInSlowSpans().map((stack) => depthOf(this.outline(stack)));
    this.rowCount = clamp(Math.max(usual, ...rare), 2, STACK_MAX_ROWS);
  }

  /** These are rare, and yet what the reader came for. */
  stacksInSlowSpans() {
    const spans = this.recording.slowSpans.slice(0, DEPTH_PROBES);
    const middles = spans.map(({ start, end }) => (start + end) / 2);
    return [this.samples, this.waits]
      .flatMap((stretches) => middles.map((time) => stretches.stack[stretches.firstIn(time, time)]))
      .filter(Boolean);
  }

  /** The nodes to draw, one to a row. The innermost two are always among them. */
  rowsOf(stack) {
    const path = this.outline(stack).filter((node) => node === stack || !this.hidden.has(node));
    path.splice(this.rowCount - 2, Math.max(0, path.length - this.rowCount));
    return path;
  }

  /** For each pixel, the share of its time that was sampled, off the CPU, and waiting for one. */
  measureShares(scale) {
    const { tree, samples, waits } = this;
    const kindOf = (stretches, i) => tree.frameOf(stretches.stack[i]).kind;
    this.coverages ??= [
      samples.coverage((i) => kindOf(samples, i) !== "idle" && kindOf(samples, i) !== "off-cpu"),
      waits.coverage(() => true),
      waits.coverage((i) => kindOf(waits, i) === "preempted"),
    ];
    const [sampled, waited, queued] = this.coverages.map((coverage) => coverage(scale));
    return { sampled, waited, queued };
  }

  /** The wait or the sample that a pixel shows, as `[stretches, index]`; the index may be -1. */
  shownAt(x, scale) {
    const { samples, waits } = this;
    const [from, middle, to] = [scale.time(x), scale.time(x + 0.5), scale.time(x + 1)];
    if (this.shares?.waited[x] > 0.5) {
      const wait = waits.firstIn(middle, middle);
      return [waits, wait >= 0 ? wait : waits.firstIn(from, to)];
    }
    const first = samples.firstIn(from, to);
    for (let i = first; i >= 0 && i < first + SAMPLES_TRIED && samples.start[i] <= to; i++) {
      if (this.tree.active[samples.stack[i]]) return [samples, i];
    }
    return [samples, first];
  }

  paint(painter, scale) {
    const [floor, tallest] = [BUSY_HEIGHT - 5, BUSY_HEIGHT - 12];
    const { sampled, waited, queued } = (this.shares = this.measureShares(scale));
    // Between its first and last wait, a thread is known to have run whenever it did not wait.
    const [first, last] = [this.waits.start[0], this.waits.end[this.waits.end.length - 1]];
    const isKnown = (x) => first <= scale.time(x) && scale.time(x + 1) <= last;
    const ran = waited.map((off, x) => Math.min(isKnown(x) ? 1 : sampled[x], 1 - off) * tallest);
    const wanted = ran.map((height, x) => height + queued[x] * tallest);
    if (queued.some(Boolean)) painter.bars(painter.color("frame-preempted"), floor, wanted);
    painter.bars(painter.color("busy"), floor, ran);
    if (this.isOpen) this.paintStacks(painter, scale);
  }

  paintStacks(painter, scale) {
    this.boxes = Array.from({ length: this.rowCount }, () => []);
    const rowsByStack = new Map([[undefined, []]]);
    for (let x = 0; x < scale.width; x++) {
      const [stretches, index] = this.shownAt(x, scale);
      const stack = stretches.stack[index];
      if (!rowsByStack.has(stack)) rowsByStack.set(stack, this.rowsOf(stack));
      rowsByStack.get(stack).forEach((node, row) => {
        const last = this.boxes[row][this.boxes[row].length - 1];
        if (last?.node === node && last.right === x) last.right++;
        else this.boxes[row].push({ node, left: x, right: x + 1 });
      });
    }
    this.boxes.forEach((boxes, row) => {
      const y = BUSY_HEIGHT + row * STACK_ROW;
      for (const { node, left, right } of boxes) {
        const frame = this.tree.frameOf(node);
        const found = this.matches?.[frame.index] ? "match" : "frame-dimmed";
        const color = this.matches ? painter.color(found) : painter.frameColor(frame);
        painter.box(color, frame.name, left, y, right - left, STACK_ROW);
      }
    });
  }

  targetAt(time, y, scale) {
    const x = Math.floor(scale.x(time));
    const [stretches, index] = this.shownAt(x, scale);
    if (index < 0) return null;
    const stack = stretches.stack[index];
    const isWait = stretches === this.waits;
    const row = this.isOpen && this.boxes?.[Math.floor((y - BUSY_HEIGHT) / STACK_ROW)];
    const box = row && row.find(({ left, right }) => left <= x && x < right);
    if (y >= BUSY_HEIGHT && !box) return null;
    const node = box ? box.node : stack;
    if (isWait && node === stack) return this.describeWait(index, scale);
    const { name, place } = this.tree.frameOf(node);
    const callers = this.callers(this.tree.parent[node], "Called by");
    const lines = [`At ${scale.moment(time)}`, callers, place];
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
    const title = this.tree.frameOf(stack[index]).name;
    return { title, lines, range: [start[index], end[index]] };
  }

  /** The innermost few functions of a stack, the program's own if it has any. */
  callers(stack, introduction) {
    const frames = this.tree.path(stack).map((node) => this.tree.frameOf(node));
    const own = frames.filter(({ kind }) => kind !== "kernel");
    const names = (own.length ? own : frames).slice(-3).map(({ name }) => name);
    return names.length > 0 && `${introduction} ${names.reverse().join(" ← ")}`;
  }
}
