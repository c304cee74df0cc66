// One recording's flame graph and its controls. It follows the timeline's range.

function startFlamePanel(recording, view) {
  const { tree, events, threads } = recording;
  const graph = new FlameGraph(tree, {
    color: (painter, node) => painter.frameColor(tree.frameOf(node)),
    describe: (node) => [
      `Total ${graph.amount(graph.total[node])}`,
      `Self ${graph.amount(graph.self[node])}`,
    ],
  });
  const showControls = bindFlameControls(recording, view);
  const hasWaitStacks = recording.waits.some(({ stack }) => stack.some((s) => tree.parent[s]));
  let searched = "";

  function caption() {
    const what = view.offCpu ? "Time off the CPU" : (events[view.event]?.name ?? "Samples");
    const moment = (ns) => formatMoment(ns, view.length / 100, view.end);
    const when = view.isZoomed ? `${moment(view.start)} to ${moment(view.end)}` : "whole recording";
    const who = view.thread === null ? "all threads" : threads[view.thread].label;
    const hint = view.offCpu && !hasWaitStacks && "record with --off-cpu to see where";
    const parts = [what, who, when, view.slowOnly && "within slow spans", hint];
    return parts.filter(Boolean).join(" · ");
  }

  function update() {
    showControls();
    if (view.search !== searched) graph.matches = tree.search((searched = view.search));
    if (view.offCpu) graph.show(recording.waitedWeights(view), "ns", caption());
    else graph.show(recording.sampledWeights(view), events[view.event]?.unit, caption());
  }

  view.onChange(oncePerFrame(update));
  update();
}

/** Ties the controls to the view. Returns a function that makes them show its state. */
function bindFlameControls(recording, view) {
  const { tree, events, threads, waits, slowSpans } = recording;
  const [source, thread, slow, inactive, search] = [
    "flame-source", "flame-thread", "flame-slow", "flame-inactive", "search",
  ].map(byId);
  events.forEach(({ name }, index) => source.add(new Option(name, index)));
  if (waits.length) source.add(new Option("Off-CPU", "off-cpu"));
  threads.forEach(({ label }, index) => thread.add(new Option(label, index)));
  source.hidden = source.length < 2;
  thread.hidden = threads.length < 2;
  slow.parentElement.hidden = !slowSpans.length;
  const hasInactive = tree.frames.some(({ kind }) => ["idle", "program", "gc"].includes(kind));

  source.addEventListener("change", () => {
    const offCpu = source.value === "off-cpu";
    view.set({ offCpu, event: offCpu ? view.event : Number(source.value) });
  });
  thread.addEventListener("change", () => {
    view.set({ thread: thread.value ? Number(thread.value) : null });
  });
  slow.addEventListener("change", () => view.set({ slowOnly: slow.checked }));
  inactive.addEventListener("change", () => view.set({ withInactive: inactive.checked }));
  search.addEventListener("input", () => view.set({ search: search.value }));

  return () => {
    source.value = view.offCpu ? "off-cpu" : view.event;
    thread.value = view.thread ?? "";
    slow.checked = view.slowOnly;
    inactive.checked = view.withInactive;
    inactive.parentElement.hidden = !hasInactive || view.offCpu;
    if (search.value !== view.search) search.value = view.search;
  };
}
