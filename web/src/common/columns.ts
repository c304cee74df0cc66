// Arithmetic on sorted columns of numbers.

export function clamp(value: number, low: number, high: number): number {
  return Math.max(low, Math.min(high, value));
}

/** How many of the sorted values are below `limit`. */
export function countBelow(sorted: ArrayLike<number>, limit: number): number {
  return bisect(sorted, limit, 0, sorted.length);
}

/** The same, where at least `known` are. It is quick when the answer is near that. */
export function countBelowFrom(sorted: Float64Array, limit: number, known: number): number {
  let [low, step] = [known, 1];
  for (; low + step <= sorted.length && sorted[low + step - 1] < limit; step *= 2) low += step;
  return bisect(sorted, limit, low, Math.min(sorted.length, low + step));
}

function bisect(sorted: ArrayLike<number>, limit: number, from: number, to: number): number {
  let low = from;
  let high = to;
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Unpacks a column, which is stored as one number when all its values are equal. */
export function unpackColumn(stored: number | number[], length: number): Float64Array {
  return Array.isArray(stored) ? new Float64Array(stored) : new Float64Array(length).fill(stored);
}

export function runningSum(steps: ArrayLike<number>): Float64Array {
  const sums = new Float64Array(steps);
  for (let i = 1; i < sums.length; i++) sums[i] += sums[i - 1];
  return sums;
}

/** The items with each key, in the order in which they came. */
export function groupBy<Item, Key>(
  items: Iterable<Item>,
  keyOf: (item: Item) => Key,
): Map<Key, Item[]> {
  const groups = new Map<Key, Item[]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return groups;
}
