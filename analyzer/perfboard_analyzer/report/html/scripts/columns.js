// Arithmetic on sorted columns of numbers.

function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/** How many of the sorted values are below `limit`. */
function countBelow(sorted, limit) {
  let low = 0;
  let high = sorted.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Unpacks a column, which is stored as one number when all its values are equal. */
function unpackColumn(stored, length) {
  return Array.isArray(stored) ? Float64Array.from(stored) : new Float64Array(length).fill(stored);
}

function runningSum(steps) {
  const sums = Float64Array.from(steps);
  for (let i = 1; i < sums.length; i++) sums[i] += sums[i - 1];
  return sums;
}

/** Stretches of time that are in order and do not overlap. */
class Stretches {
  constructor(start, end) {
    this.start = start;
    this.end = end;
  }

  /** The first stretch that touches the range, or -1. */
  firstIn(from, to) {
    const index = countBelow(this.end, from);
    return index < this.start.length && this.start[index] <= to ? index : -1;
  }

  /** Calls `visit(index, ns)` for each stretch, with the time that it spends in the range. */
  forEachIn(from, to, visit) {
    for (let i = countBelow(this.end, from); i < this.start.length && this.start[i] < to; i++) {
      visit(i, Math.min(to, this.end[i]) - Math.max(from, this.start[i]));
    }
  }

  /** A function that gives the share of each pixel of a scale that the chosen stretches cover. */
  coverage(isChosen) {
    const lengths = Float64Array.from(this.start, (time, i) => isChosen(i) * (this.end[i] - time));
    const sums = runningSum(lengths);
    const coveredBefore = (time) => {
      const last = countBelow(this.start, time) - 1;
      return last < 0 ? 0 : sums[last] - clamp(this.end[last] - time, 0, lengths[last]);
    };
    return (scale) => {
      const shares = new Float32Array(scale.width);
      if (!sums[sums.length - 1]) return shares;
      for (let x = 0, before = coveredBefore(scale.start); x < scale.width; x++) {
        const after = coveredBefore(scale.time(x + 1));
        shares[x] = (after - before) / scale.nsPerPixel;
        before = after;
      }
      return shares;
    };
  }
}
