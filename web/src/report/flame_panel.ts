// A flame graph that follows a view, and a recording's menus for it.

import type { Frame } from "../common/call_tree";
import { checkbox, menu, oncePerFrame } from "../common/dom";
import { FlameGraph, type FlameOptions } from "../flame/flame_graph";
import type { RecordingView } from "../recording/recording_view";
import type { FunctionView } from "../view/function_view";

const OFF_CPU = "off-cpu";

export function mountFlamePanel(
  host: HTMLElement,
  view: FunctionView,
  options: FlameOptions,
  hint = () => "",
): void {
  const graph = new FlameGraph(host, {
    ...options,
    onZoom: (path: string[], frame: Frame) => view.zoomTo(path, frame),
    onSearch: (text) => {
      view.search = text;
    },
  });
  const update = () => {
    graph.zoom(view.zoomPath);
    graph.search(view.search);
    graph.select(view.function);
    graph.show(view.flameWeights(), view.caption() + hint());
  };
  view.onChange(oncePerFrame(update));
  view.flame.reveal = () => graph.reveal();
}

export function mountRecordingFlame(host: HTMLElement, view: RecordingView): void {
  const { address, recording, tree } = view;
  const { events, waits, slowSpans, data } = recording;
  const sources = events.map(({ name }, index): [string, string] => [String(index), name]);
  if (waits.size) sources.push([OFF_CPU, "Off-CPU"]);
  const source = menu("What to show", sources, (value) =>
    address.set(
      value === OFF_CPU
        ? { flame: OFF_CPU }
        : { flame: null, event: value === "0" ? null : events[+value].name },
    ),
  );
  // The level of processes comes and goes with these three, so a zoom's path would not hold.
  const processes = view.processes.map((index) => data.processes[index]);
  const process = menu("Process", choices("All processes", processes), (id) =>
    address.set({ process: id, thread: null, zoom: null }),
  );
  const thread = menu("Thread", [], (id) =>
    address.set({ thread: id, ...(hasLevels() ? { zoom: null } : {}) }),
  );
  const level = checkbox("By process", (on) =>
    address.set({ processes: on ? null : "0", zoom: null }),
  );
  const slow = checkbox("Slow spans only", (on) => address.set({ slow: on ? "1" : null }));
  const inactive = checkbox("With idle, program and GC", (on) =>
    address.set({ inactive: on ? "1" : null }),
  );
  const hasLevels = () =>
    processes.length > 1 && view.state.process === null && address.get("processes") !== "0";

  const threads = recording.threadsWithWork();
  const hasInactive = tree.frames.some(({ kind }) => ["idle", "program", "gc"].includes(kind));
  source.hidden = sources.length < 2;
  process.hidden = processes.length < 2;
  thread.hidden = threads.length < 2;
  slow.label.hidden = !slowSpans.length;
  for (const each of [source, process, thread]) each.classList.add("flame-filter");

  let listedFor: string | undefined;
  view.onChange(() => {
    const { state } = view;
    if (listedFor !== `${state.process} ${state.thread}`) {
      listedFor = `${state.process} ${state.thread}`;
      const listed = [...new Set([...threads, state.thread ?? threads[0]])].map(
        (i) => data.threads[i],
      );
      const own = listed.filter((each) => state.process === null || each.process === state.process);
      thread.replaceChildren(
        ...choices("All threads", own).map(([id, text]) => new Option(text, id)),
      );
    }
    source.value = state.offCpu ? OFF_CPU : String(state.event);
    process.value = data.processes[state.process ?? -1]?.id ?? "";
    thread.value = data.threads[state.thread ?? -1]?.id ?? "";
    level.input.checked = state.byProcess;
    level.label.hidden = process.hidden || state.process !== null || state.thread !== null;
    slow.input.checked = state.slowOnly;
    inactive.input.checked = state.withInactive;
    inactive.label.hidden = !hasInactive || state.offCpu;
  });

  const hasWaitStacks = [...waits.values()].some(({ stack }) =>
    stack.some((node) => tree.parent[node]),
  );
  const hint = () =>
    view.state.offCpu && !hasWaitStacks ? " · record with --off-cpu to see where" : "";
  const options = {
    controls: [source, process, thread],
    toggles: [level.label, slow.label, inactive.label],
  };
  mountFlamePanel(host, view, options, hint);
}

function choices(all: string, items: { id: string; label: string }[]): [string, string][] {
  return [["", all], ...items.map(({ id, label }): [string, string] => [id, label])];
}
