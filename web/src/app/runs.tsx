// The runs of every board and of this machine, and the files that were opened.

import { useState } from "preact/hooks";
import { RemoveDialog, RunRow, type Side } from "./run_row";
import { reportAddress, useAction } from "./server";
import type { RunView, State } from "./state";
import { useTabState } from "./tab_state";
import { Button, Empty, Filter, Problem } from "./widgets";
import { includesAll, plural } from "./words";

const PAGE_ROWS = 100;

export function Runs({ state, onOpenFile }: { state: State; onOpenFile(): void }) {
  const { runs, boards } = state;
  const [filter, setFilter] = useState("");
  const [most, setMost] = useState(PAGE_ROWS);
  const [sides, setSides] = useTabState<Record<string, Side | undefined>>("sides", {});
  const [removing, setRemoving] = useState<RunView>();
  const action = useAction();
  const boardOf = ({ board }: RunView) => (board === null ? undefined : boards[board]);
  const rows = runs.filter((run) =>
    includesAll(filter, run.name, run.target, run.status, run.hostname, boardOf(run)?.name ?? ""),
  );
  const keysOf = (side: Side) => runs.map(({ key }) => key).filter((key) => sides[key] === side);
  const [before, after] = [keysOf("before"), keysOf("after")];
  const absent = boards.filter(({ link }) => link !== "connected").map(({ name }) => name);
  return (
    <main class="card runs">
      <div class="toolbar">
        <h1>Runs</h1>
        <Filter label="Find a run" value={filter} onInput={setFilter} />
        <span class="muted" role="status">
          {before.length + after.length
            ? `${plural(before.length, "run")} before, ${after.length} after`
            : runs.length > 1 && "To compare, mark at least one run as Before and one as After."}
        </span>
        <Button
          kind="primary"
          isOff={!(before.length && after.length)}
          onClick={() => location.assign(reportAddress(before, after))}
        >
          Compare
        </Button>
      </div>
      {absent.length > 0 && (
        <p class="notice warning">
          Not connected to {absent.join(", ")}, so this list may be out of date.
        </p>
      )}
      <Problem text={action.error} />
      {rows.length ? (
        <div class="scroll">
          <table class="list" aria-label="Runs">
            <thead>
              <tr>
                <th>Compare</th>
                <th>Run</th>
                <th>Target</th>
                <th>Status</th>
                <th>Started</th>
                <th class="number">Size</th>
                <th>Where</th>
                <th aria-label="Actions" />
              </tr>
            </thead>
            <tbody>
              {rows.slice(0, most).map((run) => (
                <RunRow
                  key={run.key}
                  run={run}
                  board={boardOf(run)}
                  side={sides[run.key]}
                  onSide={(side) => setSides({ ...sides, [run.key]: side })}
                  onRemove={() => setRemoving(run)}
                  attempt={action.run}
                />
              ))}
            </tbody>
          </table>
          {rows.length > most && (
            <button type="button" class="more" onClick={() => setMost(most + PAGE_ROWS)}>
              Show more of the {rows.length - most} older runs
            </button>
          )}
        </div>
      ) : runs.length ? (
        <Empty title="No run matches" />
      ) : (
        <Empty title="No runs yet">
          Choose a board at the top to record one. Or drop a run's folder, a perf.data, a
          .cpuprofile or a trace on this page.
          <Button onClick={onOpenFile}>Open a file</Button>
        </Empty>
      )}
      {rows.length > 0 && (
        <small class="muted">
          A board removes its oldest runs to make room, unless they are kept. Runs on this machine
          are always kept.
        </small>
      )}
      {removing && (
        <RemoveDialog
          run={removing}
          board={boardOf(removing)}
          onClose={() => setRemoving(undefined)}
        />
      )}
    </main>
  );
}
