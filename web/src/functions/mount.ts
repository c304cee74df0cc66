// Ties the functions' panel to a report's view, and so to its address.

import { oneOf, Specificity } from "../view/address";
import type { FunctionView } from "../view/function_view";
import type { CodeSource } from "./code_source";
import { DETAILS, FunctionPanel } from "./panel";

/** The panel waits for a pause, so that it does not slow a drag, or a zoom of either graph. */
const PAUSE_MS = 80;

export function mountFunctions(host: HTMLElement, view: FunctionView, code: CodeSource): void {
  const { address } = view;
  address.define("details", {
    place: { name: "functions", reveal: () => panel.reveal() },
    specificity: Specificity.target + 1,
    check: oneOf(...DETAILS),
  });
  const details = () => DETAILS.find((each) => each === address.get("details")) ?? DETAILS[0];
  const panel = new FunctionPanel(host, {
    code,
    // Walking the list with the arrow keys is one step for Back.
    onSelect: (frame) =>
      address.set({ ...view.partsFor(view.tree.frames[frame]), details: details() }, "function"),
    onDetails: (chosen) => address.set({ details: chosen }),
  });

  let shown: unknown[] = [];
  let timer = 0;
  let zoom: string | null = null;
  const showWeights = () => {
    panel.select(view.function, details());
    const [weights, caption] = [view.weights(), view.caption()];
    const wanted = [weights, caption, view.search];
    if (wanted.some((each, i) => each !== shown[i])) panel.show(weights, caption, view.search);
    shown = wanted;
  };
  view.onChange(() => {
    clearTimeout(timer);
    if (zoom === address.get("zoom")) panel.select(view.function, details());
    zoom = address.get("zoom");
    if (shown.length) timer = window.setTimeout(showWeights, PAUSE_MS);
    else showWeights();
  });
}
