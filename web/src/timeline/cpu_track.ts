// One CPU: the threads that ran on it, and below them its interrupts.

import { setText } from "../common/dom";
import { formatShare } from "../common/format";
import type { Painter } from "../common/painter";
import type { PackedCpu } from "../recording/data";
import type { RecordingView } from "../recording/recording_view";
import { Coverage, Stretches } from "../recording/stretches";
import { boxRow, lengthAndStart } from "./box_row";
import { type Scene, Track } from "./track";

const TURN_HEIGHT = 18;
const INTERRUPT_HEIGHT = 7;
const PADDING = 2;

export function cpuTrack(view: RecordingView, packed: PackedCpu): Track {
  const { threads, processes } = view.recording.data;
  const { cpu, thread, isSampled, interrupts } = packed;
  const track = new Track(`CPU ${cpu}`, "");
  track.element.classList.add("compact");
  const times = Stretches.unpack(packed);
  const busy = new Coverage(times);

  const turns = boxRow(PADDING, TURN_HEIGHT, {
    times,
    color(painter, index) {
      const { state } = view;
      const { process, label } = threads[thread[index]];
      const isChosen =
        (state.thread ?? thread[index]) === thread[index] && (state.process ?? process) === process;
      return isChosen ? painter.hue(label) : painter.color("frame-root");
    },
    label: (index) => threads[thread[index]].label,
    target(index, scale) {
      const { label, process } = threads[thread[index]];
      const when = `On CPU ${cpu} for ${lengthAndStart(times.start[index], times.end[index], scale)}`;
      const owner = processes[process].label;
      return {
        title: label,
        lines: [when, owner !== label && `In ${owner}`, isSampled && "Estimated from samples"],
      };
    },
  });

  /** Where a pixel holds several turns, its box is cut to the share of its time that they fill. */
  function paintTurns(painter: Painter, scene: Scene): void {
    const { scale } = scene;
    turns.paint(painter, scene);
    const shares = busy.shares(scale);
    for (let x = 0; x < scale.width; x++) {
      const isEdge = Math.max(shares[x - 1] ?? 0, shares[x + 1] ?? 0) > 0.99;
      const empty = Math.floor((1 - shares[x]) * (TURN_HEIGHT - 3));
      if (shares[x] && empty && !isEdge) painter.context.clearRect(x, PADDING, 1, empty);
    }
    setText(
      track.detail,
      formatShare(busy.within(scale.start, scale.end), scale.end - scale.start),
    );
  }

  const rows = [{ ...turns, paint: paintTurns }];
  if (interrupts) {
    const runs = Stretches.unpack(interrupts);
    const nameOf = (index: number) => interrupts.names[interrupts.name[index]];
    rows.push(
      boxRow(PADDING + TURN_HEIGHT, INTERRUPT_HEIGHT, {
        times: runs,
        color: (painter) => painter.color("series-2"),
        label: () => "",
        target: (index, scale) => ({
          title: nameOf(index),
          lines: [lengthAndStart(runs.start[index], runs.end[index], scale)],
        }),
      }),
    );
  }
  track.label.title = `CPU ${cpu}, and the share of this range in which recorded threads ran on it`;
  track.setRows(
    rows,
    rows.reduce((sum, { height }) => sum + height, 2 * PADDING - 1),
  );
  return track;
}
