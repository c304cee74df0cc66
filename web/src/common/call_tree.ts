// Stacks as one tree. Node 0 is the root, and a parent comes before its children.

export const ROOT = 0;

export type FrameKind =
  "root" | "process" | "code" | "kernel" | "idle" | "program" | "gc" | "off-cpu" | "preempted";

export interface Frame {
  name: string;
  /** Its library, or its file and line. */
  place: string;
  kind: FrameKind;
  /** Where `name` is shortened, the name as JSON has it. */
  fullName: string;
}

export type PackedFrame = [name: string, place: string, kind: FrameKind, fullName?: string];

export interface PackedTree {
  frames: PackedFrame[];
  parent: ArrayLike<number>;
  frame: ArrayLike<number>;
}

/** What a flame graph, or any other view of functions, shows. */
export interface WeightedTree {
  tree: CallTree;
  /** For each node, without its callees. */
  self: Float64Array;
  /** As `formatAmount` takes it. */
  unit: string;
}

/** For each frame of a tree, 1 if it is chosen. */
export type FrameSet = Uint8Array;

const WORKING_KINDS = new Set<FrameKind>(["process", "code", "kernel"]);

export class CallTree {
  readonly frames: Frame[];
  readonly parent: Int32Array;
  readonly frame: Int32Array;
  readonly size: number;
  /** As in the tables, what idle, GC and their like call is not active work either. */
  readonly active: Uint8Array;
  private readonly firstChild: Int32Array;
  private readonly nextSibling: Int32Array;
  private searchable?: string[];

  constructor({ frames, parent, frame }: PackedTree) {
    this.frames = frames.map(([name, place, kind, fullName = name]) => ({
      name,
      place,
      kind,
      fullName,
    }));
    this.parent = new Int32Array(parent);
    this.frame = new Int32Array(frame);
    this.size = parent.length;
    this.firstChild = new Int32Array(this.size);
    this.nextSibling = new Int32Array(this.size);
    for (let node = this.size - 1; node > ROOT; node--) {
      this.nextSibling[node] = this.firstChild[parent[node]];
      this.firstChild[parent[node]] = node;
    }
    const works = this.framesWhere(({ kind }) => WORKING_KINDS.has(kind));
    this.active = new Uint8Array(this.size).fill(1);
    for (let node = ROOT + 1; node < this.size; node++) {
      this.active[node] = works[frame[node]] & this.active[parent[node]];
    }
  }

  frameOf(node: number): Frame {
    return this.frames[this.frame[node]];
  }

  children(node: number, isWanted?: (child: number) => boolean): number[] {
    const children = [];
    for (let child = this.firstChild[node]; child; child = this.nextSibling[child]) {
      if (!isWanted || isWanted(child)) children.push(child);
    }
    return children;
  }

  /** The nodes from the outermost frame down to this one, without the root. */
  path(leaf: number): number[] {
    const path = [];
    for (let node = leaf; node > ROOT; node = this.parent[node]) path.push(node);
    return path.reverse();
  }

  /** A node's path in words, which also hold in another tree. Only a shared name gets its place. */
  namesTo(leaf: number): string[] {
    return this.path(leaf).map((node) => {
      const { name } = this.frameOf(node);
      const same = this.children(this.parent[node]).filter((n) => this.frameOf(n).name === name);
      return same.length > 1 ? nameWithPlace(this.frameOf(node)) : name;
    });
  }

  /** The nodes along `names`, as far as they exist. */
  follow(names: readonly string[]): number[] {
    const path: number[] = [];
    for (const name of names) {
      const children = this.children(path.at(-1) ?? ROOT);
      const next =
        children.find((node) => this.frameOf(node).name === name) ??
        children.find((node) => nameWithPlace(this.frameOf(node)) === name);
      if (next === undefined) break;
      path.push(next);
    }
    return path;
  }

  /** Each node's weight together with that of everything it calls. */
  totals(self: Float64Array): Float64Array {
    const total = self.slice();
    for (let node = this.size - 1; node > ROOT; node--) total[this.parent[node]] += total[node];
    return total;
  }

  framesWhere(isChosen: (frame: Frame, index: number) => boolean): FrameSet {
    return Uint8Array.from(this.frames, (frame, index) => Number(isChosen(frame, index)));
  }

  /** The frames whose name or place holds the text, in which `…` is anything; null for no text. */
  search(text: string): FrameSet | null {
    const needle = text.trim().toLowerCase();
    if (!needle) return null;
    this.searchable ??= this.frames.map(({ name, place, fullName }) =>
      `${name}\n${place}\n${fullName === name ? "" : fullName}`.toLowerCase(),
    );
    const [texts, pieces] = [this.searchable, needle.split("…")];
    return this.framesWhere(({ kind }, i) => kind !== "root" && holdsInOrder(texts[i], pieces));
  }

  /** The weight of stacks that hold a matching frame, each counted once. */
  matchedWeight(self: Float64Array, matches: FrameSet): number {
    const inside = new Uint8Array(this.size);
    let weight = 0;
    for (let node = ROOT + 1; node < this.size; node++) {
      inside[node] = inside[this.parent[node]] | matches[this.frame[node]];
      if (inside[node]) weight += self[node];
    }
    return weight;
  }
}

function holdsInOrder(text: string, pieces: string[]): boolean {
  let reached = 0;
  for (const piece of pieces) {
    const found = text.indexOf(piece, reached);
    if (found < 0) return false;
    reached = found + piece.length;
  }
  return true;
}

function nameWithPlace({ name, place }: Frame): string {
  return `${name} (${place})`;
}

/**
 * A tree from nodes that have no common root, as `LiveProfileR` holds them: `parent` is -1 for an
 * outermost frame, `frame` is an index into `frames`, and `total` includes the callees.
 */
export function treeFromTotals(
  { frames, parent, frame }: PackedTree,
  total: ArrayLike<number>,
  unit: string,
): WeightedTree {
  const shifted = (column: ArrayLike<number>) => Array.from(column, (index) => index + 1);
  const tree = new CallTree({
    frames: [["all", "", "root"], ...frames],
    parent: [-1, ...shifted(parent)],
    frame: [0, ...shifted(frame)],
  });
  const self = new Float64Array(tree.size);
  self.set(total, 1);
  for (let i = 0; i < parent.length; i++) if (parent[i] >= 0) self[parent[i] + 1] -= total[i];
  return { tree, self, unit };
}
