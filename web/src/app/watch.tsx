// The flight recorder's state, and its snapshots as they arrive.

import { RunStatus } from "./run_row";
import { ask, reportAddress, useAction } from "./server";
import type { BoardView, State, WatchView } from "./state";
import { Button, CommandLine, Dot, Empty, Notices, Problem } from "./widgets";
import { capitalized, momentText, sentence } from "./words";

const STATES = new Map([
  ["cooling", "Cooling down"],
  ["capturing", "Taking a snapshot"],
]);

export function isArmed(watch?: WatchView | null): boolean {
  return Boolean(watch && watch.state !== "ended");
}

export function Watch(props: { index: number; board: BoardView; state: State; onSetUp(): void }) {
  const { watch, runs } = props.state;
  const [snapshot, disarm] = [useAction(), useAction()];
  if (!watch)
    return (
      <Empty title="The flight recorder is not armed">
        It keeps the last seconds in memory, and saves them when a rule fires: a late frame, a peak
        of load, a thread that waited too long.
        <Button onClick={props.onSetUp}>Set up a rule</Button>
      </Empty>
    );
  const isOn = isArmed(watch);
  const isLinked = props.board.link === "connected";
  const body = { board: props.index };
  const snapshots = runs.filter(({ key }) => watch.run_keys.includes(key));
  const rules = watch.rules.join(" or ") || "a snapshot by hand";
  return (
    <>
      <header class="status">
        <Dot tone={watch.has_failed ? "bad" : isOn && isLinked ? "armed" : "idle"} />
        <strong role="status">
          {STATES.get(watch.state) ?? capitalized(watch.state)}
          {isOn && !isLinked && ", when last heard"}
        </strong>
        <code title={watch.target}>{watch.target}</code>
        <span class="figure">
          {watch.taken}
          {watch.count > 0 && ` of ${watch.count}`} taken
        </span>
        {isOn && (
          <>
            <Button
              isOff={snapshot.isBusy || !isLinked}
              onClick={() => snapshot.run(() => ask("snapshot", body))}
            >
              Snapshot now
            </Button>
            <Button
              kind="danger"
              isOff={disarm.isBusy || !isLinked}
              onClick={() => disarm.run(() => ask("disarm", body))}
            >
              Disarm
            </Button>
          </>
        )}
      </header>
      <Problem text={snapshot.error || disarm.error || (watch.has_failed ? watch.reason : "")} />
      {!isOn && !watch.has_failed && <p class="notice note">{sentence(watch.reason)}</p>}
      <Notices notices={watch.notices} />
      {snapshots.length ? (
        <div class="scroll">
          <table class="list snapshots" aria-label="Snapshots">
            <thead>
              <tr>
                <th>Snapshot</th>
                <th>Taken</th>
                <th>Trigger</th>
                <th>Status</th>
              </tr>
            </thead>
            <tbody>
              {snapshots.map((run) => (
                <tr key={run.key}>
                  <td class="name">
                    <a href={reportAddress([run.key])}>{run.name}</a>
                  </td>
                  <td>{momentText(run.started_s)}</td>
                  <td title={run.trigger}>{run.trigger}</td>
                  <td>
                    <RunStatus run={run} />
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        </div>
      ) : (
        <Empty title={isOn ? "No snapshot yet" : "No snapshots"}>
          {isOn && (
            <span>
              Waiting for <code>{rules}</code>
            </span>
          )}
        </Empty>
      )}
      {watch.command_line && <CommandLine text={watch.command_line} />}
    </>
  );
}
