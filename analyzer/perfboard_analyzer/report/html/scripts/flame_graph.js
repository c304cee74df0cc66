// A zoomable, searchable flame graph of any weights on the call tree.

const FLAME_ROW = 21;
const FLAME_MAX_ROWS = 200; // browsers refuse a much taller canvas; zooming in shows deeper rows
const FLAME_MAX_CALLERS = 40;
const FLAME_MIN_WIDTH = 0.5;
const FLAME_ROW_NEEDS = 2.5; // a box this wide: hairlines alone are not worth the height

class FlameGraph {
  /**
   * `look` has `color(painter, node)`, `describe(node)` for a tooltip's lines, and may have
   * `note(node)` for words after a box's name.
   */
  constructor(tree, look) {
    this.tree = tree;
    this.look = look;
    this.canvas = byId("flame-canvas");
    this.zoomed = this.cursor = ROOT;
    this.rows = [];
    this.matches = null;
    this.redraw = oncePerFrame(() => this.draw());
    this.listenToPointer();
    this.listenToKeys();
    byId("flame-reset").addEventListener("click", () => this.zoom(ROOT));
    addEventListener("resize", this.redraw);
    addEventListener("themechange", this.redraw);
  }

  show(self, unit, caption) {
    Object.assign(this, { self, unit, caption, total: this.tree.totals(self) });
    while (this.zoomed !== ROOT && !this.total[this.zoomed]) {
      this.zoomed = this.tree.parent[this.zoomed];
    }
    this.draw();
  }

  highlight(matches) {
    this.matches = matches;
    this.redraw();
  }

  zoom(node) {
    this.zoomed = this.cursor = node;
    hideTooltip();
    this.draw();
  }

  heaviestFirst(node, minimum) {
    const visible = this.tree.children(node).filter((child) => this.total[child] >= minimum);
    return visible.sort((a, b) => this.total[b] - this.total[a]);
  }

  /** Rows of `{node, x, width}`. Only boxes wide enough to see are visited. */
  layOut(width) {
    if (!this.total[ROOT]) return [];
    const scale = width / this.total[this.zoomed];
    const callers = [ROOT, ...this.tree.path(this.zoomed).slice(-FLAME_MAX_CALLERS)];
    const rows = callers.map((node) => [{ node, x: 0, width, isCaller: node !== this.zoomed }]);
    while (rows.length < FLAME_MAX_ROWS) {
      const row = [];
      for (let { node: parent, x } of rows[rows.length - 1]) {
        for (const node of this.heaviestFirst(parent, FLAME_MIN_WIDTH / scale)) {
          row.push({ node, x, width: this.total[node] * scale });
          x += this.total[node] * scale;
        }
      }
      if (!row.some((box) => box.width >= FLAME_ROW_NEEDS)) break;
      rows.push(row);
    }
    return rows;
  }

  draw() {
    const height = Math.max(4, this.layOut(this.canvas.clientWidth).length) * FLAME_ROW;
    const painter = new Painter(this.canvas, height);
    this.rows = this.layOut(painter.width); // the height may have brought a scroll bar
    this.rows.forEach((row, depth) => row.forEach((box) => this.drawBox(painter, box, depth)));
    if (!this.rows.length) {
      const text = "Nothing was recorded for this choice.";
      painter.text(painter.color("muted"), text, painter.width / 2, 2 * FLAME_ROW, "center");
    }
    byId("flame-reset").disabled = this.zoomed === ROOT;
    byId("flame-caption").textContent = this.caption;
    byId("flame-status").textContent = this.status();
  }

  drawBox(painter, { node, x, width, isCaller }, depth) {
    const frame = this.tree.frameOf(node);
    const dimmed = this.matches ? !this.matches[frame.index] : isCaller;
    let color = this.matches ? painter.color("match") : this.look.color(painter, node);
    if (dimmed) color = painter.color("frame-dimmed");
    const note = node === ROOT ? formatAmount(this.total[ROOT], this.unit) : this.look.note?.(node);
    const label = note ? `${frame.name} · ${note}` : frame.name;
    const ink = dimmed ? "muted" : "text";
    painter.box(color, label, x, depth * FLAME_ROW, width, FLAME_ROW, ink);
    if (node === this.cursor && this.canvas.matches(":focus-visible")) {
      painter.outline(x, depth * FLAME_ROW, width, FLAME_ROW);
    }
  }

  amount(weight) {
    return `${formatAmount(weight, this.unit)} (${formatShare(weight, this.total[ROOT])})`;
  }

  tip(node) {
    const { name, place } = this.tree.frameOf(node);
    return { title: name, lines: [...this.look.describe(node), place] };
  }

  status() {
    const parts = [];
    if (this.matches) {
      const weight = this.tree.matchedWeight(this.self, this.matches);
      parts.push(weight ? `Stacks that match: ${this.amount(weight)}` : "No function matches");
    }
    if (this.cursor !== ROOT && this.total[this.cursor]) {
      const { title, lines } = this.tip(this.cursor);
      parts.push(title, ...lines.filter(Boolean));
    }
    if (this.rows.length === FLAME_MAX_ROWS) parts.push("Zoom in to see deeper calls");
    return parts.join(" · ");
  }

  listenToPointer() {
    const boxAt = ({ offsetX, offsetY }) =>
      this.rows[Math.floor(offsetY / FLAME_ROW)]?.find(
        ({ x, width }) => x <= offsetX && offsetX < x + width,
      );
    this.canvas.addEventListener("pointermove", (event) => {
      const box = boxAt(event);
      this.canvas.classList.toggle("over-target", Boolean(box));
      showTooltip(event, box && this.tip(box.node));
    });
    this.canvas.addEventListener("pointerleave", hideTooltip);
    this.canvas.addEventListener("click", (event) => {
      const box = boxAt(event);
      if (box) this.zoom(box.node);
    });
  }

  listenToKeys() {
    const step = (choose) => () => {
      const depth = this.rows.findIndex((row) => row.some(({ node }) => node === this.cursor));
      const index = this.rows[depth]?.findIndex(({ node }) => node === this.cursor);
      this.cursor = depth < 0 ? ROOT : (choose(depth, index)?.node ?? this.cursor);
      this.draw();
    };
    const { parent } = this.tree;
    onKeys(this.canvas, {
      ArrowLeft: step((depth, index) => this.rows[depth][index - 1]),
      ArrowRight: step((depth, index) => this.rows[depth][index + 1]),
      ArrowUp: step((depth) => this.rows[depth - 1]?.find((b) => b.node === parent[this.cursor])),
      ArrowDown: step((depth) => this.rows[depth + 1]?.find((b) => parent[b.node] === this.cursor)),
      Enter: () => this.zoom(this.cursor),
      Escape: () => this.zoom(ROOT),
    });
    this.canvas.addEventListener("focus", this.redraw);
    this.canvas.addEventListener("blur", this.redraw);
  }
}
