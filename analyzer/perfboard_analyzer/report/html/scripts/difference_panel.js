// The differential flame graph. A box is coloured only when its function changed beyond noise.

function startDifferencePanel(data) {
  const tree = new CallTree(data.tree);
  const self = { before: Float64Array.from(data.before), after: Float64Array.from(data.after) };
  const total = { before: tree.totals(self.before), after: tree.totals(self.after) };

  /** A function's verdict holds for one of its boxes only if that box moved the same way. */
  function agrees(verdict, weights, node) {
    const difference = weights.after[node] - weights.before[node];
    return verdict === "slower" ? difference > 0 : verdict === "faster" && difference < 0;
  }

  function color(painter, node) {
    const change = data.changes[tree.frame[node]];
    if (agrees(change.self, self, node)) return painter.color(change.self);
    if (agrees(change.total, total, node)) return painter.color(`${change.total}-below`);
    return painter.color("frame-root");
  }

  function describe(node) {
    const step = ({ before, after }) =>
      `${formatAmount(before[node], data.unit)} → ${formatAmount(after[node], data.unit)}`;
    const here = `Here: total ${step(total)}, self ${step(self)}`;
    return [here, ...data.changes[tree.frame[node]].lines];
  }

  function note(node) {
    const difference = self.after[node] - self.before[node];
    const text = `${difference > 0 ? "+" : ""}${formatAmount(difference, data.unit)}`;
    return agrees(data.changes[tree.frame[node]].self, self, node) && text;
  }

  const graph = new FlameGraph(tree, { color, describe, note });
  const [side, search] = [byId("flame-side"), byId("search")];
  const show = () => graph.show(self[side.value], data.unit, `Widths show the ${side.value} side`);
  side.addEventListener("change", show);
  search.addEventListener("input", () => graph.highlight(tree.search(search.value)));
  show();
}
