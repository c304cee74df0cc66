// A live profile, as the flame graph takes it.

import { type PackedFrame, ROOT, treeFromTotals, type WeightedTree } from "../common/call_tree";
import type { ProfileView } from "./state";

export function liveTree(profile: ProfileView): WeightedTree {
  const frames = profile.functions.map(
    ({ name, full_name, library, is_kernel }): PackedFrame => [
      name,
      library,
      is_kernel ? "kernel" : "code",
      full_name || name,
    ],
  );
  const tree = { frames, parent: profile.node_parent, frame: profile.node_function };
  const weights = treeFromTotals(tree, profile.node_samples, "samples");
  // An outermost box that the board left out has no other caller to be counted in.
  weights.self[ROOT] = weights.self.reduce((left, own) => left - own, profile.samples);
  return weights;
}
