// A zoomable, searchable flame graph with its toolbar and legend. Its tree may be replaced at any
// time: the zoom and the keyboard's cursor are kept by the names along their paths.

import "./flame.css";
import {
  type Frame,
  type FrameSet,
  ROOT,
  treeFromTotals,
  type WeightedTree,
} from "../common/call_tree";
import { button, element, labelled, oncePerFrame, setText } from "../common/dom";
import { formatAmount, formatShare } from "../common/format";
import { KeyCursor } from "../common/key_cursor";
import { type Binding, bindKeys, focusQuietly, onKeyboardFocus } from "../common/keys";
import { LABELLED_WIDTH, type Painter, paint } from "../common/painter";
import { frameLegend } from "../common/palette";
import { onThemeChange } from "../common/theme";
import { hideTooltip, showTooltip, type Tip } from "../common/tooltip";
import { type Box, layOut, MAX_ROWS, type Order } from "./layout";

const ROW = 21;
const MIN_ROWS = 4;

export interface FlameOptions {
  title?: string;
  /** They go into the toolbar, before the search. */
  controls?: HTMLElement[];
  /** They go below the graph, after the legend. */
  toggles?: HTMLElement[];
  /** In place of the kinds of frames. */
  legend?: HTMLElement[];
  order?: Order;
  emptyText?: string;
  /** A box's colour, as the name of a variable in theme.css. */
  color?(node: number): string;
  /** A box's lines in the tooltip, in place of its total and self weight. */
  describe?(node: number): string[];
  /** Words after a box's name. */
  note?(node: number): string | undefined;
  /** The reader zoomed to a box, or out: then the path is empty. */
  onZoom?(path: string[], frame: Frame): void;
  onSearch?(text: string): void;
}

export class FlameGraph {
  private readonly canvas = element("canvas", "flame-canvas");
  private readonly scroller = element("div", "flame", this.canvas);
  private readonly caption = element("span", "muted flame-caption");
  private readonly swatches = element("span", "swatches");
  private readonly status = element("output", "flame-status");
  private readonly searchBox = element("input", "control flame-search");
  private readonly zoomOut = button("Zoom out", () => this.choose(ROOT));
  private readonly keyCursor = new KeyCursor(this.scroller);
  private readonly lifetime = new AbortController();
  private readonly drawIfStale = oncePerFrame(() => this.isStale && this.draw());

  private weights = treeFromTotals({ frames: [], parent: [], frame: [] }, [], "");
  private total: Float64Array = new Float64Array(1);
  private zoomPath: readonly string[] = [];
  private cursor = ROOT;
  private matches: FrameSet | null = null;
  private searched = "";
  private selected: number | null = null;
  private drawnZoom = ROOT;
  private isStale = false;
  private rows: Box[][] = [];
  private width = 0;

  constructor(
    private readonly host: HTMLElement,
    private readonly options: FlameOptions = {},
  ) {
    const { title = "Flame graph", controls = [], toggles = [], legend = [] } = options;
    const heading = title && element("h2", "", title);
    this.swatches.append(...legend);
    host.replaceChildren(
      element("div", "toolbar", heading, this.caption, ...controls, this.searchBox, this.zoomOut),
      this.scroller,
      element("div", "legend", this.swatches, ...toggles, this.status),
    );
    this.listenToSearch();
    this.listenToPointer();
    this.listenToKeys();
    onThemeChange(() => this.redraw(), this.lifetime.signal);
    const observer = new ResizeObserver(() => {
      if (this.canvas.clientWidth === this.width) return;
      this.width = this.canvas.clientWidth;
      this.redraw();
    });
    observer.observe(this.canvas);
    this.lifetime.signal.addEventListener("abort", () => observer.disconnect());
  }

  show(weights: WeightedTree, caption = ""): void {
    const [before, { tree }] = [this.weights, weights];
    if (weights !== before) this.total = tree.totals(weights.self);
    this.weights = weights;
    if (tree !== before.tree) {
      this.cursor = tree.follow(before.tree.namesTo(this.cursor)).at(-1) ?? ROOT;
      this.drawnZoom = tree.follow(before.tree.namesTo(this.drawnZoom)).at(-1) ?? ROOT;
      this.matches = tree.search(this.searched);
      if (!this.options.legend) this.swatches.replaceChildren(...frameLegend(tree.frames));
    }
    setText(this.caption, caption);
    this.width ||= this.canvas.clientWidth;
    this.draw();
  }

  /** Zooms as far along the names as there is weight. */
  zoom(path: readonly string[]): void {
    this.zoomPath = path;
    this.redraw();
  }

  search(text: string): void {
    if (text === this.searched) return;
    this.searched = text;
    if (this.searchBox.value !== text) this.searchBox.value = text;
    this.matches = this.weights.tree.search(text);
    this.redraw();
  }

  /** Outlines every box of a function, given as an index in the tree's frames. */
  select(frame: number | null): void {
    if (frame === this.selected) return;
    this.selected = frame;
    if (this.weights.tree.frame[this.cursor] !== frame) this.cursor = ROOT;
    this.redraw();
  }

  /** Scrolls the graph into sight, with the zoomed box or the selected function, and focuses it. */
  reveal(): void {
    const { frame } = this.weights.tree;
    const first = Math.max(0, this.depthOf(this.drawnZoom));
    const boxes = this.rows
      .slice(first)
      .flat()
      .filter(({ node }) => frame[node] === this.selected);
    this.cursor = boxes.sort((a, b) => b.width - a.width)[0]?.node ?? this.drawnZoom;
    this.host.scrollIntoView();
    this.scrollTo(this.cursor);
    this.showStatus();
    focusQuietly(this.canvas);
  }

  /** Empties the host, and stops listening to the page. */
  destroy(): void {
    this.lifetime.abort();
    this.keyCursor.hide();
    this.host.replaceChildren();
  }

  private choose(node: number): void {
    const path = this.weights.tree.namesTo(node);
    this.cursor = node;
    hideTooltip();
    this.zoom(path);
    this.options.onZoom?.(path, this.weights.tree.frameOf(node));
  }

  private redraw(): void {
    this.isStale = true;
    this.drawIfStale();
  }

  private scrollTo(node: number): void {
    const y = this.depthOf(node) * ROW;
    const { scrollTop, clientHeight } = this.scroller;
    if (y < scrollTop || y + 3 * ROW > scrollTop + clientHeight)
      this.scroller.scrollTop = y - 2 * ROW;
  }

  private draw(): void {
    this.isStale = false;
    const { tree } = this.weights;
    const reached = tree.follow(this.zoomPath).filter((node) => this.total[node] > 0);
    const zoomed = reached.at(-1) ?? ROOT;
    this.rows = layOut(tree, this.total, zoomed, this.width, this.options.order ?? "weight");
    paint(this.canvas, this.width, Math.max(MIN_ROWS, this.rows.length) * ROW, (painter) => {
      this.rows.forEach((row, depth) => {
        for (const box of row) this.drawBox(painter, box, depth * ROW);
      });
      const text = this.options.emptyText ?? "Nothing was recorded for this choice.";
      if (!this.rows.length) painter.text("muted", text, this.width / 2, 2 * ROW, "center");
    });
    if (zoomed !== this.drawnZoom || this.depthOf(this.cursor) < 0) this.cursor = zoomed;
    if (zoomed !== this.drawnZoom) this.scrollTo(zoomed);
    this.drawnZoom = zoomed;
    if (this.keyCursor.isShown) this.showCursor(false);
    this.zoomOut.setAttribute("aria-disabled", String(!this.zoomPath.length));
    this.showStatus();
  }

  private drawBox(painter: Painter, { node, x, width, isCaller }: Box, y: number): void {
    const { tree } = this.weights;
    const { palette } = painter;
    const isDimmed = this.matches ? !this.matches[tree.frame[node]] : isCaller;
    const highlight = isDimmed ? "frame-dimmed" : this.matches && "match";
    const colorName = highlight ?? this.options.color?.(node);
    const color = colorName
      ? palette.color(colorName)
      : palette.frameColors(tree.frames)[tree.frame[node]];
    const left = Math.round(x);
    const pixels = Math.max(1, Math.round(x + width) - left);
    const label = pixels < LABELLED_WIDTH ? "" : this.label(node);
    painter.box(color, label, left, y, pixels, ROW, isDimmed ? "muted" : "text");
    if (tree.frame[node] === this.selected) painter.outline(left, y, pixels, ROW);
  }

  private label(node: number): string {
    const { tree, unit } = this.weights;
    const amount = node === ROOT && formatAmount(this.total[ROOT], unit);
    return [tree.frameOf(node).name, amount, this.options.note?.(node)].filter(Boolean).join(" · ");
  }

  private amount(weight: number): string {
    return `${formatAmount(weight, this.weights.unit)} (${formatShare(weight, this.total[ROOT])})`;
  }

  private tip(node: number): Tip {
    const { name, place } = this.weights.tree.frameOf(node);
    const lines = this.options.describe?.(node) ?? [
      `Total ${this.amount(this.total[node])}`,
      `Self ${this.amount(this.weights.self[node])}`,
    ];
    return { title: name, lines: [...lines, place] };
  }

  private showStatus(): void {
    const parts: Tip["lines"] = [];
    if (this.matches) {
      const weight = this.weights.tree.matchedWeight(this.weights.self, this.matches);
      parts.push(weight ? `Stacks that match: ${this.amount(weight)}` : "No function matches");
    }
    if (this.cursor !== ROOT && (this.keyCursor.isShown || this.cursor === this.drawnZoom)) {
      const { title, lines } = this.tip(this.cursor);
      parts.push(title, ...lines);
    } else if (this.selected !== null) {
      const { tree, self } = this.weights;
      const weight = tree.matchedWeight(
        self,
        tree.framesWhere((_, index) => index === this.selected),
      );
      parts.push(
        tree.frames[this.selected].name,
        weight ? `Total ${this.amount(weight)}` : "not in this view",
      );
    }
    if (this.rows.length === MAX_ROWS) parts.push("Zoom in to see deeper calls");
    setText(this.status, parts.filter(Boolean).join(" · "));
  }

  private depthOf(wanted: number): number {
    return this.rows.findIndex((row) => row.some(({ node }) => node === wanted));
  }

  private showCursor(scroll = true): void {
    const depth = this.depthOf(this.cursor);
    const box = this.rows[depth]?.find(({ node }) => node === this.cursor);
    if (box)
      this.keyCursor.show({ ...box, y: depth * ROW, height: ROW }, this.tip(box.node), scroll);
    else this.keyCursor.hide();
  }

  private listenToSearch(): void {
    const box = labelled(this.searchBox, "Search functions and libraries");
    Object.assign(box, { type: "search", placeholder: "Search ( / )" });
    box.addEventListener("input", () => {
      this.search(box.value);
      this.options.onSearch?.(box.value);
    });
    box.addEventListener("keydown", ({ key }) => key === "Enter" && this.canvas.focus());
    const focus = () => {
      box.focus();
      box.select();
    };
    const binding = { keys: { "/": focus }, does: "Search functions and libraries" };
    bindKeys(document.body, "Anywhere", [binding], this.lifetime.signal);
  }

  private listenToPointer(): void {
    const boxAt = ({ offsetX, offsetY }: MouseEvent) =>
      this.rows[Math.floor(offsetY / ROW)]?.find(
        ({ x, width }) => x <= offsetX && offsetX < x + width,
      );
    this.canvas.addEventListener("pointermove", (event) => {
      const box = boxAt(event);
      this.keyCursor.hide();
      this.canvas.classList.toggle("over-target", Boolean(box));
      showTooltip(event, box && this.tip(box.node));
    });
    this.canvas.addEventListener("pointerleave", () => this.keyCursor.isShown || hideTooltip());
    this.canvas.addEventListener("click", (event) => {
      const box = boxAt(event);
      if (box) this.choose(box.node);
    });
  }

  private listenToKeys(): void {
    const { canvas } = this;
    labelled(canvas, "Flame graph. Arrow keys move, Enter zooms in, Escape zooms out.");
    canvas.tabIndex = 0;
    canvas.setAttribute("role", "application");
    const move = (rowStep: number, boxStep: number) => () => {
      const { parent } = this.weights.tree;
      const row = this.rows[this.depthOf(this.cursor) + rowStep] ?? [];
      const next = boxStep
        ? row[row.findIndex(({ node }) => node === this.cursor) + boxStep]
        : row.find(({ node }) => rowStep < 0 || parent[node] === this.cursor);
      const caller = row.find(({ node }) => node === parent[this.cursor]);
      this.cursor = (caller ?? next)?.node ?? this.cursor;
      this.showCursor();
      this.showStatus();
    };
    const zoomTo = (node: number) => {
      this.choose(node);
      this.draw();
      this.showCursor();
    };
    const bindings: Binding[] = [
      {
        keys: { ArrowUp: move(-1, 0), ArrowDown: move(1, 0) },
        does: "Go to the caller, or a callee",
      },
      { keys: { ArrowLeft: move(0, -1), ArrowRight: move(0, 1) }, does: "Move along the row" },
      {
        keys: { Enter: () => zoomTo(this.cursor) },
        gesture: "click",
        does: "Zoom to the function",
      },
      { keys: { Escape: () => zoomTo(ROOT) }, does: "Zoom out" },
    ];
    bindKeys(canvas, "In the flame graph", bindings, this.lifetime.signal);
    onKeyboardFocus(canvas, () => this.showCursor());
    canvas.addEventListener("blur", () => this.keyCursor.hide());
  }
}
