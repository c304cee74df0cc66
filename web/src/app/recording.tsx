// The board's present run, or its last: progress, the live flame graph and the command's output.

import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import { formatAmount } from "../common/format";
import { splitAtOffset } from "../common/labels";
import { FlameGraph } from "../flame/flame_graph";
import { liveTree } from "./live_tree";
import { ask, reportAddress, useAction } from "./server";
import type { BoardView, OutputView, ProfileView, RecordingView, State } from "./state";
import { Button, Dot, Empty, Notices, Problem, Progress, Share } from "./widgets";
import { exitText, isFailure, isSampling, plural, progressOf, statusText } from "./words";

const LISTED_FUNCTIONS = 30;
const SHARED = 0.9;
const FLAME_ROW_PX = 21;

function LiveGraphs({ profile, run }: { profile: ProfileView; run: RecordingView }) {
  const host = useRef<HTMLDivElement>(null);
  const flame = useRef<FlameGraph>(null);
  const isTouched = useRef(false);
  const touch = () => {
    isTouched.current = true;
  };
  useLayoutEffect(() => {
    const options = { title: "", order: "name", emptyText: "No samples so far." } as const;
    flame.current = new FlameGraph(host.current as HTMLElement, options);
    for (const type of ["wheel", "pointerdown", "keydown"])
      host.current?.addEventListener(type, touch, { passive: true });
    return () => flame.current?.destroy();
  }, []);
  useEffect(() => {
    const pass = profile.phase === "recording" ? "" : ` of the ${profile.phase} pass`;
    const caveat = run.has_ended ? ", as seen live. The report has them all." : " so far";
    flame.current?.show(liveTree(profile), `${plural(profile.samples, "sample")}${pass}${caveat}`);
    // The outer calls that nearly all stacks share would fill the box.
    const shared = profile.node_samples.filter((count) => count > SHARED * profile.samples).length;
    const scroller = host.current?.querySelector(".flame");
    if (scroller && !isTouched.current) scroller.scrollTop = (shared - 2) * FLAME_ROW_PX;
  }, [profile, run.has_ended]);
  const hottest = profile.functions.filter((each) => each.self_samples).slice(0, LISTED_FUNCTIONS);
  return (
    <>
      <div class="live-flame" ref={host} />
      <section class="hottest" aria-label="Hottest functions">
        <h3>Hottest functions, by self time</h3>
        <ol class="scroll">
          {hottest.map(({ name, full_name, library, self_samples }) => (
            <li key={`${full_name || name} ${library}`}>
              <Share share={self_samples / profile.samples} />
              <button
                type="button"
                title={`${full_name || name}\n${library}\nClick to find it in the flame graph`}
                onClick={() => flame.current?.search(full_name || name)}
              >
                {splitAtOffset(name).map((part) => (
                  <span key={part}>{part}</span>
                ))}
              </button>
            </li>
          ))}
        </ol>
      </section>
    </>
  );
}

function Output({ output }: { output: OutputView }) {
  const box = useRef<HTMLPreElement>(null);
  const isAtEnd = useRef(true);
  useLayoutEffect(() => {
    if (box.current && isAtEnd.current) box.current.scrollTop = box.current.scrollHeight;
  }, [output]);
  const onScroll = ({ currentTarget: pre }: { currentTarget: HTMLElement }) => {
    isAtEnd.current = pre.scrollHeight - pre.scrollTop - pre.clientHeight < 8;
  };
  return (
    <section class="output" aria-label="Output">
      <h3>Output</h3>
      <pre ref={box} class="scroll" onScroll={onScroll}>
        {output.omitted_bytes > 0 && (
          <span class="muted">
            {`The first ${formatAmount(output.omitted_bytes, "B")} are in the run's output.log.\n`}
          </span>
        )}
        {output.text}
        {output.is_at_limit && (
          <span class="muted">
            {"\nThe run's output.log is full, so no more is kept or shown."}
          </span>
        )}
      </pre>
    </section>
  );
}

function whyNoGraph(board: BoardView, run: RecordingView): [title: string, text: string] {
  if (run.has_ended && isFailure(run.phase)) return ["The run did not finish", ""];
  if (run.has_ended) return ["The run has ended", "Its report has the flame graph."];
  if (board.is_outdated)
    return ["No live flame graph", "This board's perfboard is too old to send one: upgrade it."];
  return isSampling(run) ? ["Waiting for the first samples…", ""] : ["Preparing the run…", ""];
}

export function Recording(props: { index: number; board: BoardView; state: State }) {
  const { index, board, state } = props;
  const { recording: run, profile, output } = state;
  const action = useAction();
  if (!run)
    return (
      <Empty title="Nothing is being recorded">
        Type a command or pick a process, and start. Its flame graph and output appear here as it
        runs.
      </Empty>
    );
  const progress = progressOf(run);
  const isLinked = board.link === "connected";
  const isStopping = run.is_stopping && isSampling(run);
  const stop = () => action.run(() => ask("stop", { board: index, run_id: run.run_id }));
  const [title, reason] = whyNoGraph(board, run);
  const exit = exitText(run.exit_status);
  const tone = run.has_ended ? (isFailure(run.phase) ? "bad" : "good") : isLinked ? "live" : "idle";
  const isListed = state.runs.some(({ key }) => key === run.run_key);
  return (
    <>
      <header class="status">
        <Dot tone={tone} />
        <strong role="status">
          {isStopping ? "Stopping" : statusText(run.phase)}
          {!run.has_ended && !isLinked && ", when last heard"}
        </strong>
        <code title={run.command_line || `Asked by ${run.asked_by}`}>{run.target}</code>
        {!run.has_ended && isLinked && (
          <>
            <span class="figure">{progress.text}</span>
            {progress.fraction !== null && <Progress fraction={progress.fraction} label="Done" />}
          </>
        )}
        {isSampling(run) && (
          <Button
            kind="danger"
            isOff={action.isBusy || isStopping || !isLinked}
            title="Stop, and keep what was recorded"
            onClick={stop}
          >
            Stop
          </Button>
        )}
        {exit && <span class="muted">{exit}</span>}
        {run.has_recording && run.run_key && isListed && (
          <a class="control primary" href={reportAddress([run.run_key])}>
            Open the report
          </a>
        )}
      </header>
      <Problem text={action.error || run.error} />
      <Notices notices={run.notices} />
      <div class={output?.text ? "graphs with-output" : "graphs"}>
        {profile ? (
          <LiveGraphs key={run.run_id} profile={profile} run={run} />
        ) : (
          <Empty title={title}>{reason}</Empty>
        )}
        {output?.text && <Output output={output} />}
      </div>
      {profile?.note && <small class="muted">{profile.note}</small>}
    </>
  );
}
