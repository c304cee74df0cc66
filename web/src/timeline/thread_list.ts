// Which threads the timeline shows, in what order, and which of them are open.

import { countBelow, runningSum } from "../common/columns";
import type { Recording } from "../recording/recording";
import type { RecordingState } from "../recording/recording_view";
import type { Coverage, TimeScale } from "../recording/stretches";
import { ThreadTrack, workOf } from "./thread_track";
import type { TrackGroup } from "./track_group";

const OPEN_HEIGHT = 220; // threads are open until they fill this many pixels
const MAX_NOTABLE = 3;

export class ThreadList {
  private readonly work = new Map<number, Coverage>();
  private readonly counted = new Map<number, Float64Array>();
  private readonly tracks = new Map<number, ThreadTrack>();
  /** Those with tasks or spans are what the reader came for, however little they work. */
  private readonly notable: number[];

  constructor(
    private readonly recording: Recording,
    readonly event: number,
    private readonly onToggle: () => void,
  ) {
    const sampled = recording.events[event]?.threads ?? new Map();
    for (const thread of new Set([
      ...sampled.keys(),
      ...recording.waits.keys(),
      ...recording.slices.keys(),
    ])) {
      this.work.set(thread, workOf(recording, event, thread));
      if (recording.events[event]?.unit === "ns") continue;
      const { weight, stack } = recording.samplesOf(event, thread);
      this.counted.set(
        thread,
        runningSum(weight.map((each, i) => each * recording.tree.active[stack[i]])),
      );
    }
    const withSpans = [...recording.slowSpans, ...recording.spans].map(({ thread }) => thread);
    const notable = new Set([...recording.taskThreads, ...withSpans]);
    this.notable = [...notable].filter((thread) => this.work.has(thread)).slice(0, MAX_NOTABLE);
  }

  /** The work of all threads together. */
  coverages(): Coverage[] {
    return [...this.work.values()];
  }

  trackOf(thread: number): ThreadTrack | undefined {
    const work = this.work.get(thread);
    if (work && !this.tracks.has(thread)) {
      this.tracks.set(
        thread,
        new ThreadTrack(this.recording, this.event, thread, work, this.onToggle),
      );
    }
    return this.tracks.get(thread);
  }

  /** Those that the reader chose come first, and then the busiest in the visible range. */
  arrange(group: TrackGroup, state: RecordingState, scale: TimeScale): void {
    const { threads } = this.recording.data;
    const ranked = Array.from(this.work.keys(), (thread) => ({
      thread,
      lift:
        4 * Number(thread === state.thread) +
        2 * Number(thread === state.span?.thread) +
        Number(threads[thread].process === state.process),
      amount: this.amountOf(thread, state),
    }));
    ranked.sort((a, b) => b.lift - a.lift || b.amount - a.amount);
    const order = ranked.map(({ thread }) => thread);
    const isNotable = (thread: number) => this.notable.includes(thread);
    group.arrange(order, (thread) => this.trackOf(thread) as ThreadTrack, isNotable);
    // The room goes first to the chosen thread, and to the busiest of the notable ones.
    const favoured = [ranked[0]?.lift ? order[0] : undefined, order.find(isNotable)];
    const tracks = favoured.flatMap((thread) => this.tracks.get(thread ?? -1) ?? []);
    let room = OPEN_HEIGHT;
    for (const track of new Set([...tracks, ...(group.shown as ThreadTrack[])])) {
      track.layOut(track.isOpenByChoice ?? room > 0, scale);
      room -= track.height;
    }
  }

  /** Time at work, or for an event that is a count, its sum. */
  private amountOf(thread: number, { start, end }: RecordingState): number {
    const sums = this.counted.get(thread);
    if (!sums) return Math.round(this.work.get(thread)?.within(start, end) ?? 0);
    const { time } = this.recording.samplesOf(this.event, thread);
    return (sums[countBelow(time, end + 1) - 1] ?? 0) - (sums[countBelow(time, start) - 1] ?? 0);
  }
}
