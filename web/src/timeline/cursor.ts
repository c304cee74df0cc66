// The keyboard's place in the timeline: a row of a track, and a time.

import { clamp } from "../common/columns";
import { KeyCursor } from "../common/key_cursor";
import type { Timeline } from "./timeline";
import type { Row, Target, Track } from "./track";

const READING_STEP = 20; // pixels, where a row has readings and no boxes
const REACH = 0.5;

interface Line {
  track: Track;
  row: Row;
}

export class TimelineCursor {
  private readonly frame: KeyCursor;
  private track?: Track;
  private rowIndex = 0;
  private time = Number.NaN;

  constructor(private readonly timeline: Timeline) {
    this.frame = new KeyCursor(timeline.area);
  }

  /** The time around which to zoom, while the cursor is shown. */
  get pivot(): number | undefined {
    return this.frame.isShown ? this.timeline.scene.scale.time(this.x) : undefined;
  }

  private get x(): number {
    const { scale } = this.timeline.scene;
    return Number.isNaN(this.time)
      ? scale.width / 2
      : clamp(scale.x(this.time), 0, scale.width - 0.5);
  }

  show(scroll = true): void {
    const line = this.line();
    if (!line) return;
    const { scale } = this.timeline.scene;
    const { track, row } = line;
    const target = this.targetAt(row, this.x);
    const [x, width] = target?.range ? scale.extent(...target.range) : [this.x, 1];
    const nothing = {
      title: track.title,
      lines: [`Nothing at ${scale.moment(scale.time(this.x))}`],
    };
    const { offsetLeft, offsetTop } = track.canvas;
    this.frame.show(
      { x: offsetLeft + x, y: offsetTop + row.y, width, height: row.height },
      target ?? nothing,
      scroll,
    );
  }

  /** Follows a new drawing. */
  refresh(): void {
    if (this.frame.isShown) this.show(false);
  }

  hide(): void {
    this.frame.hide();
  }

  /** Goes to the selected span, or to the chosen thread. */
  goToChosen(): void {
    const { span } = this.timeline.view.state;
    this.track = this.timeline.chosenTrack ?? this.track;
    this.time = span ? (span.start + span.end) / 2 : Number.NaN;
    const holdsSpan = (row: Row) =>
      this.targetAt(row, this.x)?.range?.join() === `${span?.start},${span?.end}`;
    this.rowIndex = Math.max(0, this.track?.rows.map(holdsSpan).lastIndexOf(true) ?? 0);
    if (this.frame.isShown) this.show();
  }

  moveRows(step: number): void {
    const [lines, current] = [this.lines(), this.line()];
    const next = lines[lines.findIndex(({ row }) => row === current?.row) + step];
    if (next) [this.track, this.rowIndex] = [next.track, next.track.rows.indexOf(next.row)];
    this.show();
  }

  /** To the next thing in the row. At the edge, the view pans. */
  moveAlong(direction: 1 | -1): void {
    const row = this.line()?.row;
    if (row && !this.step(row, direction)) this.panOn(row, direction);
    this.show();
  }

  choose(): void {
    const row = this.line()?.row;
    const target = row && this.targetAt(row, this.x);
    if (!target) return;
    this.timeline.choose(target);
    this.timeline.draw();
    this.show();
  }

  private panOn(row: Row, direction: 1 | -1): void {
    const { timeline } = this;
    const { view, scene } = timeline;
    const { start, end } = view.state;
    const edge = direction > 0 ? end : start;
    const centre = row.beyond ? row.beyond(edge, direction) : edge;
    if (centre === undefined) return;
    this.time = row.beyond ? centre : scene.scale.time(this.x);
    timeline.holdOrder();
    view.pan(centre - (start + end) / 2);
    timeline.draw();
    if (!row.beyond) this.step(row, direction);
  }

  private step(row: Row, direction: number): boolean {
    const { scale } = this.timeline.scene;
    const here = this.targetAt(row, this.x);
    const first = this.x + direction * (here && !here.range ? READING_STEP : 1);
    for (let x = first; x >= 0 && x < scale.width; x += direction) {
      const target = this.targetAt(row, x);
      if (!target || (target.range && target.range.join() === here?.range?.join())) continue;
      this.time = scale.time(x);
      return true;
    }
    return false;
  }

  private targetAt(row: Row, x: number): Target | null {
    return row.targetAt(x, this.timeline.scene.scale, REACH);
  }

  private lines(): Line[] {
    return this.timeline.tracks.flatMap((track) => track.rows.map((row) => ({ track, row })));
  }

  private line(): Line | undefined {
    const { tracks } = this.timeline;
    const track = this.track && tracks.includes(this.track) ? this.track : tracks[0];
    return track && { track, row: track.rows[Math.min(this.rowIndex, track.rows.length - 1)] };
  }
}
