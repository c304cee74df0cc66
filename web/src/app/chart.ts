// The lines of the load charts, in a box of 100 by 100.

export const WINDOW_S = 60;
const GAP_S = 3;

type Point = [atS: number, value: number | null];

/** Each unbroken stretch, as a line and as the area under it. A dropped link leaves a gap. */
export function chartPaths(points: Point[], top: number): { line: string; area: string } {
  const endS = points.at(-1)?.[0] ?? 0;
  const stretches: [x: string, y: string][][] = [];
  let lastS = Number.NEGATIVE_INFINITY;
  for (const [atS, value] of points) {
    if (value === null || atS < endS - WINDOW_S) continue;
    if (atS - lastS > GAP_S) stretches.push([]);
    lastS = atS;
    const x = 100 - (100 * (endS - atS)) / WINDOW_S;
    const y = 100 - (100 * Math.min(Math.max(value, 0), top)) / top;
    stretches.at(-1)?.push([x.toFixed(1), y.toFixed(1)]);
  }
  const lines = stretches.map((each) => `M${each.join("L")}`);
  const areas = stretches.map((each, index) => `${lines[index]}V100H${each[0][0]}Z`);
  return { line: lines.join(""), area: areas.join("") };
}

export function mean(values: (number | null)[]): number | null {
  const known = values.filter((value) => value !== null);
  return known.length ? known.reduce((sum, value) => sum + value) / known.length : null;
}
