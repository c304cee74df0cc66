// One board: the form, its load, and what it is doing.

import { useEffect, useState } from "preact/hooks";
import { StartForm, useForm } from "./form";
import { Load } from "./load";
import { Processes } from "./processes";
import { Recording } from "./recording";
import { ask } from "./server";
import type { BoardView, ProcessView, State } from "./state";
import { useTabState } from "./tab_state";
import { isArmed, Watch } from "./watch";
import { Button, Choice, Dot } from "./widgets";
import { capitalized, momentText, sentence } from "./words";

export type Panel = "processes" | "recording" | "watch";

const RESTART_NOTICE_S = 300;

/** Where a tab starts, before the user has chosen. */
export function busyPanel({ recording, watch }: State): Panel {
  if (recording && !recording.has_ended) return "recording";
  if (isArmed(watch)) return "watch";
  return recording ? "recording" : watch ? "watch" : "processes";
}

function LinkBanner({ index, board }: { index: number; board: BoardView }) {
  const [seenRestartS, setSeenRestartS] = useTabState(`restart ${board.name}`, 0);
  const [oldestS] = useState(Date.now() / 1000 - RESTART_NOTICE_S);
  const { link, name, restarted_s: restartedS } = board;
  if (link === "connecting")
    return (
      <div class="banner note" role="status">
        Connecting to {board.is_private ? "the private daemon" : name}…
      </div>
    );
  if (link !== "connected") {
    const lost = `The link to ${name} has been down since ${momentText(board.since_s)}.`;
    const unreachable = board.version ? lost : `${name} cannot be reached.`;
    return (
      <div class={link === "refused" ? "banner error" : "banner warning"} role="alert">
        <span>
          <b>{link === "refused" ? `${name} refused the connection.` : unreachable}</b>{" "}
          {link === "unreachable" && "Trying again. "}
          {board.activity !== "idle" && "What it records stays on the board. "}
          <span class="reason">{sentence(board.problem)}</span>
        </span>
        <Button onClick={() => ask("reconnect", { board: index }).catch(() => {})}>Try now</Button>
      </div>
    );
  }
  if (!restartedS || restartedS <= Math.max(seenRestartS, oldestS)) return null;
  return (
    <div class="banner note" role="status">
      <span>
        <b>The daemon restarted</b>, and was reached again at {momentText(restartedS)}. It has kept
        its runs, and what it was recording.
      </span>
      <Button onClick={() => setSeenRestartS(restartedS)}>Dismiss</Button>
    </div>
  );
}

interface Props {
  index: number;
  state: State;
  panel: Panel;
  onPanel(panel: Panel): void;
}

export function Live({ index, state, panel, onPanel }: Props) {
  const board = state.boards[index];
  const [form, change] = useForm(board.name);
  const [picked, setPicked] = useState<ProcessView>();
  const isRecording = Boolean(state.recording && !state.recording.has_ended);
  const isWatching = isArmed(state.watch);
  const [target] = useState({ last: form.target });
  useEffect(() => {
    if (form.target === "process" && target.last !== "process" && !form.process)
      onPanel("processes");
    target.last = form.target;
  }, [form.target]);
  const busy =
    form.action === "record" ? isRecording && "a run is going on" : isWatching && "already armed";
  const obstacle = board.link !== "connected" ? "not connected" : busy || "";
  return (
    <>
      <LinkBanner index={index} board={board} />
      <main class={board.link === "connected" ? "board" : "board stale"}>
        <StartForm
          index={index}
          board={board}
          form={form}
          change={change}
          obstacle={capitalized(obstacle)}
          pickedName={String(picked?.pid) === form.process ? picked?.name : undefined}
          onStarted={() => onPanel(form.action === "record" ? "recording" : "watch")}
        />
        <Load frame={state.frame} history={state.history ?? []} />
        <section class="card panel">
          <Choice
            label="View"
            look="tabs"
            choices={[
              ["processes", "Processes"],
              ["recording", ["Recording", isRecording && <Dot key="on" tone="live" />]],
              ["watch", ["Flight recorder", isWatching && <Dot key="on" tone="armed" />]],
            ]}
            value={panel}
            onChange={onPanel}
          />
          {panel === "processes" && (
            <Processes
              index={index}
              board={board}
              busiest={state.processes}
              picked={form.target === "process" ? form.process : ""}
              onPick={(process) => {
                setPicked(process);
                change({ target: "process", process: String(process.pid) });
                document.querySelector<HTMLElement>(".start [type=submit]")?.focus();
              }}
            />
          )}
          {panel === "recording" && <Recording index={index} board={board} state={state} />}
          {panel === "watch" && (
            <Watch
              index={index}
              board={board}
              state={state}
              onSetUp={() => change({ action: "watch" })}
            />
          )}
        </section>
      </main>
    </>
  );
}
