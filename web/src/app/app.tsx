// The top bar, and the screen that the address names.

import { useEffect, useLayoutEffect, useState } from "preact/hooks";
import { bindKeys, keyHelpButton } from "../common/keys";
import { themeButton } from "../common/theme";
import { busyPanel, Live, type Panel } from "./live";
import { OpenFile } from "./open_file";
import { Preparing } from "./preparing";
import { Runs } from "./runs";
import { address, useServerState } from "./server";
import type { BoardView, State } from "./state";
import { Button, Dot, Empty, Native } from "./widgets";
import { sentence } from "./words";

const IS_REPORT = location.pathname === "/report";
const HOME = IS_REPORT ? address("/") : "";
const PANELS: Panel[] = ["processes", "recording", "watch"];
const LINK_TEXTS = {
  connecting: "connecting",
  connected: "connected",
  unreachable: "no link",
  refused: "refused",
};

/** `#runs`, or `#board=1&view=recording`. A report's own fragment is left alone. */
function usePlace() {
  const read = () => new URLSearchParams(IS_REPORT ? "" : location.hash.slice(1));
  const [place, setPlace] = useState(read);
  useLayoutEffect(() => addEventListener("hashchange", () => setPlace(read())), []);
  const board = Number(place.get("board") ?? sessionStorage.getItem("board")) || 0;
  useEffect(() => sessionStorage.setItem("board", String(board)), [board]);
  const showPanel = (panel: Panel) => {
    // The user may have just left, as the address changes a moment before `hashchange` comes.
    if (!read().has("runs")) history.replaceState(null, "", `#board=${board}&view=${panel}`);
    setPlace(read());
  };
  const panel = PANELS.find((each) => each === place.get("view"));
  return { isRuns: place.has("runs"), board: Math.max(0, Math.floor(board)), panel, showPanel };
}

function BoardLink(props: { board: BoardView; index: number; isCurrent: boolean }) {
  const { name, link, activity, hostname, version } = props.board;
  const isBusy = link === "connected" && activity !== "idle";
  const tones = {
    connecting: "idle",
    connected: "good",
    unreachable: "bad",
    refused: "bad",
  } as const;
  return (
    <a
      href={`${HOME}#board=${props.index}`}
      aria-current={props.isCurrent && "page"}
      title={version && `${hostname}, with perfboard ${version}`}
    >
      <Dot tone={!isBusy ? tones[link] : activity === "recording" ? "live" : "armed"} />
      {name} <small>{isBusy ? activity : LINK_TEXTS[link]}</small>
    </a>
  );
}

function titleOf(state: State | undefined, board: number, isRuns: boolean): string {
  const current = state?.boards[board];
  if (IS_REPORT || !current || isRuns) return `${isRuns ? "Runs · " : ""}perfboard`;
  return `${current.name}${current.activity === "idle" ? "" : `, ${current.activity}`} · perfboard`;
}

export function App() {
  const { isRuns, board, panel, showPanel } = usePlace();
  const isLive = !isRuns && !IS_REPORT;
  const { state, problem } = useServerState(board, isLive && panel === "processes");
  const [isOpening, setOpening] = useState(false);
  useEffect(() => {
    if (isLive && !panel && state?.history) showPanel(busyPanel(state));
    document.title = titleOf(state, board, isRuns);
  });
  useEffect(() => {
    const go = (fragment: string) => () => location.assign(`${HOME}#${fragment}`);
    bindKeys(document.body, "Anywhere", [
      { keys: { L: go("live") }, does: "Go to the board's live view" },
      { keys: { R: go("runs") }, does: "Go to the runs" },
      { keys: { O: () => setOpening(true) }, gesture: "drop a file", does: "Open a file" },
    ]);
  }, []);
  const screen = (known: State) => {
    if (IS_REPORT) return <Preparing runs={known.runs} />;
    if (isRuns) return <Runs state={known} onOpenFile={() => setOpening(true)} />;
    if (known.boards[board]) {
      const shown = panel ?? busyPanel(known);
      return <Live key={board} index={board} state={known} panel={shown} onPanel={showPanel} />;
    }
    return (
      <main class="card">
        <Empty title={known.boards.length ? "There is no such board" : "Nothing can be recorded"}>
          {sentence(known.server.why_no_board) || "Choose one at the top."}
        </Empty>
      </main>
    );
  };
  return (
    <>
      <nav class={problem ? "bar cut-off" : "bar"}>
        <strong>perfboard</strong>
        <div class="places">
          {state?.boards.map((each, index) => (
            <BoardLink
              key={index}
              board={each}
              index={index}
              isCurrent={isLive && index === board}
            />
          ))}
        </div>
        <a href={`${HOME}#runs`} aria-current={isRuns && "page"}>
          Runs {Boolean(state?.runs.length) && <small>{state?.runs.length}</small>}
        </a>
        <span class="gap" />
        <Button onClick={() => setOpening(true)}>Open a file</Button>
        <Native make={() => [themeButton(), keyHelpButton()]} />
      </nav>
      {problem && (
        <div class="banner error" role="alert">
          {problem}
        </div>
      )}
      <div key="screen" class={problem ? "screen cut-off" : "screen"}>
        {state ? screen(state) : !problem && <Empty title="Loading…" />}
      </div>
      <OpenFile
        maxBytes={state?.server.max_upload_bytes ?? 0}
        isOpen={isOpening && Boolean(state)}
        setOpen={setOpening}
      />
    </>
  );
}
