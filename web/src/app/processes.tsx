// The busiest processes, and a search of all of them.

import { useState } from "preact/hooks";
import { formatAmount } from "../common/format";
import { useAnswer } from "./server";
import type { BoardView, ProcessView } from "./state";
import { Button, Empty, Filter, Problem, Share } from "./widgets";
import { includesAll } from "./words";

const MOST_ROWS = 200;

interface Props {
  index: number;
  board: BoardView;
  busiest?: ProcessView[] | null;
  picked: string;
  onPick(process: ProcessView): void;
}

function threadsText({ threads, thread_count }: ProcessView): string {
  const busy = threads.filter(({ cpu_share }) => cpu_share >= 0.005).slice(0, 3);
  if (thread_count < 2) return "";
  const named = busy.map(({ name, cpu_share }) => `${name} ${Math.round(100 * cpu_share)} %`);
  return `${thread_count}${named.length ? `: ${named.join(", ")}` : ""}`;
}

export function Processes({ index, board, busiest, picked, onPick }: Props) {
  const [filter, setFilter] = useState("");
  // Rows would move from under the pointer or the keyboard.
  const [heldOrder, setHeldOrder] = useState<ProcessView[] | null>(null);
  const wantsAll = board.link === "connected" && (filter !== "" || board.is_outdated);
  const { answer: all, error } = useAnswer<ProcessView[]>("processes", index, wantsAll);
  const current = new Map(busiest?.map((process) => [process.pid, process]));
  const others = (wantsAll && all?.filter(({ pid }) => !current.has(pid))) || [];
  const ordered = heldOrder?.map((old) => current.get(old.pid) ?? { ...old, cpu_share: null });
  const shown = new Map(
    [...(ordered ?? []), ...current.values(), ...others].map((p) => [p.pid, p]),
  );
  const rows = [...shown.values()].filter((process) =>
    includesAll(filter, process.pid, process.name, process.user, process.command_line),
  );
  const hold = () => setHeldOrder(heldOrder ?? busiest ?? null);
  const release = () => setHeldOrder(null);
  const isLoading = wantsAll ? !all && !error : !busiest;
  const hint = board.is_outdated
    ? "This board's perfboard is too old to measure each process."
    : heldOrder
      ? "The order is held while you are in the list."
      : "The busiest now, as a share of one core.";
  return (
    <>
      <div class="toolbar">
        <Filter label="Find any process" value={filter} onInput={setFilter} />
        <span class="muted">{hint}</span>
      </div>
      <Problem text={error} />
      {rows.length ? (
        <div class="scroll">
          <table class="list processes" aria-label="Processes">
            <thead>
              <tr>
                <th class="number">CPU</th>
                <th>Process</th>
                <th class="number">PID</th>
                <th class="number">Memory</th>
                <th>Threads</th>
                <th>Command</th>
                <th aria-label="Choose" />
              </tr>
            </thead>
            <tbody
              onPointerEnter={hold}
              onPointerLeave={release}
              onFocusIn={hold}
              onFocusOut={({ currentTarget, relatedTarget }) =>
                currentTarget.contains(relatedTarget as Node) || release()
              }
            >
              {rows.slice(0, MOST_ROWS).map((process) => (
                <tr key={process.pid} class={picked === String(process.pid) ? "chosen" : ""}>
                  <td class="number">
                    {process.cpu_share !== null && <Share share={process.cpu_share} />}
                  </td>
                  <td class="name" title={`${process.name}, of ${process.user}`}>
                    {process.name}
                  </td>
                  <td class="number muted">{process.pid}</td>
                  <td class="number">{formatAmount(process.resident_bytes, "B")}</td>
                  <td class="muted" title={threadsText(process)}>
                    {threadsText(process)}
                  </td>
                  <td class="muted mono" title={process.command_line}>
                    {process.command_line}
                  </td>
                  <td class="actions">
                    <Button
                      kind="quiet"
                      label={`Pick ${process.name}, PID ${process.pid}`}
                      onClick={() => onPick(process)}
                    >
                      Pick
                    </Button>
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
          {rows.length > MOST_ROWS && (
            <p class="muted">{rows.length - MOST_ROWS} more: type a part of a name to find one.</p>
          )}
        </div>
      ) : board.link !== "connected" ? (
        <Empty title="No processes to show">They appear once the board is connected.</Empty>
      ) : (
        <Empty title={isLoading ? "Measuring…" : "No process matches"} />
      )}
    </>
  );
}
