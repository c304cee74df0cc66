// Every stack on the page, as one tree. Node 0 is the root; a parent comes before its children.

const ROOT = 0;

class CallTree {
  constructor({ frames, parent, frame }) {
    this.frames = frames.map(([name, place, kind], index) => ({ name, place, kind, index }));
    this.parent = Int32Array.from(parent);
    this.frame = Int32Array.from(frame);
    this.size = parent.length;
    this.firstChild = new Int32Array(this.size);
    this.nextSibling = new Int32Array(this.size);
    for (let node = this.size - 1; node > ROOT; node--) {
      this.nextSibling[node] = this.firstChild[parent[node]];
      this.firstChild[parent[node]] = node;
    }
    // As in the tables, what idle, GC and their like call is not active work either.
    this.active = new Uint8Array(this.size).fill(1);
    for (let node = ROOT + 1; node < this.size; node++) {
      const isCode = ["code", "kernel"].includes(this.frameOf(node).kind);
      this.active[node] = isCode && this.active[parent[node]];
    }
  }

  frameOf(node) {
    return this.frames[this.frame[node]];
  }

  children(node) {
    const children = [];
    for (let child = this.firstChild[node]; child; child = this.nextSibling[child]) {
      children.push(child);
    }
    return children;
  }

  /** The nodes from the outermost frame down to this one, without the root. */
  path(node) {
    const path = [];
    for (; node > ROOT; node = this.parent[node]) path.push(node);
    return path.reverse();
  }

  /** Each node's weight together with that of everything it calls. */
  totals(self) {
    const total = Float64Array.from(self);
    for (let node = this.size - 1; node > ROOT; node--) total[this.parent[node]] += total[node];
    return total;
  }

  /** For each frame, whether its name or place holds the text; null for no text. */
  search(text) {
    const needle = text.trim().toLowerCase();
    const holds = ({ name, place, index }) =>
      index > 0 && `${name}\n${place}`.toLowerCase().includes(needle);
    return needle ? this.frames.map(holds) : null;
  }

  /** The weight of stacks that hold a matching frame, each counted once. */
  matchedWeight(self, matches) {
    const inside = new Uint8Array(this.size);
    let weight = 0;
    for (let node = ROOT + 1; node < this.size; node++) {
      inside[node] = inside[this.parent[node]] || matches[this.frame[node]];
      if (inside[node]) weight += self[node];
    }
    return weight;
  }
}
