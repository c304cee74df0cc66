// The differential flame graph. A box is coloured only when it changed beyond noise.

import { CallTree, type PackedTree, type WeightedTree } from "../common/call_tree";
import { menu, swatch } from "../common/dom";
import { formatAmount } from "../common/format";
import { type Address, oneOf, Specificity } from "../view/address";
import { FunctionView } from "../view/function_view";
import { mountFlamePanel } from "./flame_panel";

type Side = "before" | "after";
type Sides = Record<Side, Float64Array>;

export interface PackedDifference {
  tree: PackedTree;
  unit: string;
  before: number[];
  after: number[];
  /** By node: its colour in theme.css, or "" where it is within noise. */
  looks: string[];
  /** By frame: how its function changed everywhere. */
  lines: string[][];
}

const LEGEND = [
  ["slower", "Slower"],
  ["slower-below", "Slower with its callees"],
  ["faster", "Faster"],
  ["faster-below", "Faster with its callees"],
  ["frame-root", "Within noise"],
];

export class DifferenceView extends FunctionView {
  readonly sides: Record<Side, WeightedTree>;

  constructor(
    address: Address,
    readonly data: PackedDifference,
  ) {
    super(address, new CallTree(data.tree));
    const weigh = (self: number[]) => ({
      tree: this.tree,
      self: new Float64Array(self),
      unit: data.unit,
    });
    this.sides = { before: weigh(data.before), after: weigh(data.after) };
    address.define("side", {
      place: this.flame,
      specificity: Specificity.setting,
      check: oneOf("before", "after"),
    });
    this.defineFunctionParts();
  }

  get side(): Side {
    return this.address.get("side") === "before" ? "before" : "after";
  }

  weights(): WeightedTree {
    return this.sides[this.side];
  }

  caption(): string {
    return `Widths show the ${this.side} side`;
  }
}

export function mountDifferenceFlame(host: HTMLElement, view: DifferenceView): void {
  const { tree, data, sides } = view;
  const self: Sides = { before: sides.before.self, after: sides.after.self };
  const total: Sides = { before: tree.totals(self.before), after: tree.totals(self.after) };

  const color = (node: number) => data.looks[node] || "frame-root";

  function describe(node: number): string[] {
    const step = ({ before, after }: Sides) =>
      `${formatAmount(before[node], data.unit)} → ${formatAmount(after[node], data.unit)}`;
    return [`Here: total ${step(total)}, self ${step(self)}`, ...data.lines[tree.frame[node]]];
  }

  function note(node: number): string | undefined {
    if (!["slower", "faster"].includes(color(node))) return undefined;
    const difference = self.after[node] - self.before[node];
    return `${difference > 0 ? "+" : ""}${formatAmount(difference, data.unit)}`;
  }

  const side = menu(
    "The side that sets the widths",
    [
      ["after", "After"],
      ["before", "Before"],
    ],
    (value) => view.address.set({ side: value === "before" ? value : null }),
  );
  view.onChange(() => {
    side.value = view.side;
  });
  const legend = LEGEND.map(([token, meaning]) => swatch(`var(--${token})`, meaning));
  mountFlamePanel(host, view, {
    title: "Differential flame graph",
    controls: [side],
    legend,
    color,
    describe,
    note,
  });
}
