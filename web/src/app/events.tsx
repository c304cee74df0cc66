// Choosing events from those that the board lists.

import { useState } from "preact/hooks";
import { useAnswer } from "./server";
import type { EventView } from "./state";
import { Button, Check, Dialog, Empty, Filter, Problem } from "./widgets";
import { includesAll, plural } from "./words";

const MOST_ROWS = 300;

interface Props {
  board: number;
  chosen: string[];
  onChange(chosen: string[]): void;
  onClose(): void;
}

export function EventDialog({ board, chosen, onChange, onClose }: Props) {
  const [filter, setFilter] = useState("");
  const { answer, error } = useAnswer<EventView[]>("events", board);
  const matches = (answer ?? []).filter((e) => includesAll(filter, e.name, e.group, e.description));
  const rows = matches.slice(0, MOST_ROWS);
  const toggle = (name: string, isOn: boolean) =>
    onChange([...chosen.filter((each) => each && each !== name), ...(isOn ? [name] : [])]);
  return (
    <Dialog title="Events" class="events" onClose={onClose}>
      <p class="muted">CPU time is always sampled. Each of these is sampled and counted too.</p>
      <Filter label="Find an event" value={filter} onInput={setFilter} />
      <Problem text={error} />
      <div class="scroll">
        {rows.map(({ name, group, description }, index) => (
          <div key={name}>
            {group && group !== rows[index - 1]?.group && <h3>{group}</h3>}
            <Check checked={chosen.includes(name)} onChange={(isOn) => toggle(name, isOn)}>
              <code>{name}</code> <span class="muted">{description}</span>
            </Check>
          </div>
        ))}
        {matches.length > MOST_ROWS && (
          <p class="muted">{matches.length - MOST_ROWS} more: type a part of a name to find one.</p>
        )}
        {!rows.length && !error && (
          <Empty title={answer ? "No event matches" : "Asking the board…"} />
        )}
      </div>
      <footer>
        <span class="muted">{plural(chosen.filter(Boolean).length, "event")} chosen</span>
        <Button kind="primary" onClick={onClose}>
          Done
        </Button>
      </footer>
    </Dialog>
  );
}
