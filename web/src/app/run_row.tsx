// One run in the list, and what can be done with it.

import { useState } from "preact/hooks";
import { formatAmount } from "../common/format";
import { address, ask, reportAddress, useAction } from "./server";
import type { BoardView, RunView } from "./state";
import { Button, Check, Dialog, Dot, Problem } from "./widgets";
import { capitalized, isFailure, isUnfinished, momentText, statusText } from "./words";

export type Side = "before" | "after";

export function RunStatus({ run }: { run: RunView }) {
  const { work, status } = run;
  if (work?.state === "failed")
    return (
      <span title={work.text}>
        <Dot tone="bad" /> {work.text}
      </span>
    );
  if (work) {
    const percent = work.fraction === null ? "" : ` ${Math.round(100 * work.fraction)} %`;
    return (
      <span>
        <Dot tone="armed" /> {capitalized(work.text) + percent}
      </span>
    );
  }
  if (!status) return <span class="muted">File</span>;
  return (
    <span>
      <Dot
        tone={
          isFailure(status)
            ? "bad"
            : status === "recording"
              ? "live"
              : isUnfinished(run)
                ? "armed"
                : "good"
        }
      />{" "}
      {statusText(status)}
    </span>
  );
}

export function RemoveDialog(props: { run: RunView; board?: BoardView; onClose(): void }) {
  const { run, board, onClose } = props;
  const [fromBoard, setFromBoard] = useState(Boolean(board));
  const [fromHere, setFromHere] = useState(!board || Boolean(run.origin));
  const action = useAction();
  const isDeleted = run.origin === "fetched" || !run.origin;
  const remove = () =>
    ask("remove", { key: run.key, from_board: fromBoard, from_here: fromHere }).then(onClose);
  const here = {
    fetched: `Delete the folder ${run.path}`,
    given: `Take ${run.path} off this list, and leave it on the disk`,
    uploaded: "Delete the uploaded copy, and leave the original",
  }[run.origin ?? "fetched"];
  return (
    <Dialog title={`Remove ${run.name}?`} class="confirm" onClose={onClose}>
      {run.target && <p class="mono muted">{run.target}</p>}
      {board && run.origin ? (
        <>
          <Check checked={fromBoard} onChange={setFromBoard}>
            Delete it from {board.name}
          </Check>
          <Check checked={fromHere} onChange={setFromHere}>
            {here}
          </Check>
        </>
      ) : (
        <p>{board ? `Delete it from ${board.name}` : run.origin ? here : "Delete it"}.</p>
      )}
      {(fromBoard || (fromHere && isDeleted)) && <p>This cannot be undone.</p>}
      <Problem text={action.error} />
      <footer>
        <Button onClick={onClose}>Cancel</Button>
        <Button
          kind="danger"
          isOff={action.isBusy || !(fromBoard || fromHere)}
          onClick={() => action.run(remove)}
        >
          Remove
        </Button>
      </footer>
    </Dialog>
  );
}

interface Props {
  run: RunView;
  board?: BoardView;
  side?: Side;
  onSide(side?: Side): void;
  onRemove(): void;
  attempt(action: () => Promise<unknown>): void;
}

export function RunRow({ run, board, side, onSide, onRemove, attempt }: Props) {
  const { key, name } = run;
  const download = async () => {
    await ask("fetch", { key });
    const link = { href: address("/download", { key }), download: "" };
    Object.assign(document.createElement("a"), link).click();
  };
  const here = run.origin === "uploaded" ? "uploaded" : run.path;
  const places = [board?.name, here].filter(Boolean).join(" · ");
  return (
    <tr class={side ? "chosen" : ""}>
      <td class="sides">
        {(["before", "after"] as const).map((each) => (
          <Button
            key={each}
            label={`${name} as ${each}`}
            pressed={side === each}
            onClick={() => onSide(side === each ? undefined : each)}
          >
            {capitalized(each)}
          </Button>
        ))}
      </td>
      <td class="name" title={name} colSpan={run.target ? 1 : 2}>
        <a href={reportAddress([key])}>{name}</a>
      </td>
      {run.target && (
        <td class="mono" title={[run.target, run.trigger].filter(Boolean).join("\n")}>
          {run.trigger && <span class="badge">snapshot</span>}
          {run.target}
        </td>
      )}
      <td>
        <RunStatus run={run} />
      </td>
      <td class="figure">{momentText(run.started_s)}</td>
      <td class="number">{formatAmount(run.size_bytes, "B")}</td>
      <td class="muted" title={[places, run.hostname].filter(Boolean).join("\nRecorded on ")}>
        {places}
      </td>
      <td class="actions">
        {board && (
          <Button
            kind="quiet"
            label={`Keep ${name}`}
            title="A run that is kept is never removed from the board to make room"
            pressed={run.is_kept}
            onClick={() => attempt(() => ask("keep", { key, is_kept: !run.is_kept }))}
          >
            {run.is_kept ? "Kept" : "Keep"}
          </Button>
        )}
        <Button
          kind="quiet"
          label={`Download ${name}`}
          isOff={isUnfinished(run)}
          onClick={() => attempt(download)}
        >
          Download
        </Button>
        <Button kind="quiet" label={`Remove ${name}`} isOff={isUnfinished(run)} onClick={onRemove}>
          Remove
        </Button>
      </td>
    </tr>
  );
}
