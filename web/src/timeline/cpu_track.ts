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
const THINNEST_BOX = 3;

export function cpuTrack(view: RecordingView, packed: PackedCpu): Track {
  const { threads, processes } = view.recording.data;
  const { cpu, thread, isSampled, interrupts } = packed;
  const track = new Track(`CPU ${cpu}`, "");
  track.element.classList.add("compact");
  const times = Stretches.unpack(packed);
  const busy = new Coverage(times);

  const isChosen = (index: number) => {
    const { state } = view;
    const { process } = threads[thread[index]];
    return (
      (state.thread ?? thread[index]) === thread[index] && (state.process ?? process) === process
    );
  };
  let chosen = { key: "null null", busy };

  const turns = boxRow(PADDING, TURN_HEIGHT, {
    times,
    thinnestDrawn: THINNEST_BOX,
    color: (painter, index) =>
      isChosen(index)
        ? painter.palette.hue(threads[thread[index]].label)
        : painter.palette.color("frame-root"),
    label: (index) => threads[thread[index]].name,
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

  /** Turns that are too thin for boxes are bars, of the share of each pixel that they fill. */
  function paintTurns(painter: Painter, scene: Scene): void {
    const { scale } = scene;
    const key = `${view.state.thread} ${view.state.process}`;
    if (key !== chosen.key) chosen = { key, busy: new Coverage(times, isChosen) };
    const bars = (color: string, coverage: Coverage) => {
      const heights = coverage.shares(scale).map((share) => share * (TURN_HEIGHT - 1));
      painter.bars(painter.palette.color(color), PADDING + TURN_HEIGHT - 1, heights);
    };
    if (view.state.thread !== null || view.state.process !== null) bars("overview", busy);
    bars("busy", chosen.busy);
    turns.paint(painter, scene);
    const share = formatShare(busy.within(scale.start, scale.end), scale.end - scale.start);
    setText(track.detail, share);
  }

  const rows = [{ ...turns, paint: paintTurns }];
  if (interrupts) {
    const runs = Stretches.unpack(interrupts);
    const nameOf = (index: number) => interrupts.names[interrupts.name[index]];
    const handling = new Coverage(runs);
    const top = PADDING + TURN_HEIGHT;
    const boxes = boxRow(top, INTERRUPT_HEIGHT, {
      times: runs,
      thinnestDrawn: THINNEST_BOX,
      color: (painter) => painter.palette.color("series-2"),
      label: () => "",
      target: (index, scale) => ({
        title: nameOf(index),
        lines: [lengthAndStart(runs.start[index], runs.end[index], scale)],
      }),
    });
    const paint = (painter: Painter, scene: Scene) => {
      const heights = handling
        .shares(scene.scale)
        .map((share) => share && 1 + share * (INTERRUPT_HEIGHT - 2));
      painter.bars(painter.palette.color("series-2"), top + INTERRUPT_HEIGHT - 1, heights);
      boxes.paint(painter, scene);
    };
    rows.push({ ...boxes, paint });
  }
  track.label.title = `CPU ${cpu}, and the share of this range in which recorded threads ran on it`;
  track.setRows(
    rows,
    rows.reduce((sum, { height }) => sum + height, 2 * PADDING - 1),
  );
  return track;
}
