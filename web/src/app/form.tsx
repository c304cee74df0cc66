// What to record or watch. The server turns it into a command line, and checks it.

import { useEffect, useMemo, useState } from "preact/hooks";
import { EventDialog } from "./events";
import { Field, ListField } from "./fields";
import { ask, useAction } from "./server";
import type { BoardView, Form } from "./state";
import { useTabState } from "./tab_state";
import { Button, Check, Choice, CommandLine, Problem } from "./widgets";
import { sentence } from "./words";

const PLAN_DELAY_MS = 120;
const RULES = ["cpu>90 for 2s", "memory>80", "temp>85", "span:frame>33ms", "wakeup:THREAD>1ms"];
const EMPTY: Form = {
  action: "record",
  target: "command",
  command: "",
  process: "",
  unit: "",
  duration: "",
  frequency: "",
  two_passes: false,
  second_duration: "",
  second_frequency: "",
  events: [],
  off_cpu: false,
  latency: false,
  probes: [],
  rules: [],
  before: "",
  after: "",
  count: "",
  flags: "",
};

type Change = (changes: Partial<Form>) => void;
type TextKey = { [Key in keyof Form]: string extends Form[Key] ? Key : never }[keyof Form];

export function useForm(board: string): [Form, Change] {
  const [typed, setTyped] = useTabState<Partial<Form>>(`form ${board}`, {});
  const form = useMemo(() => ({ ...EMPTY, ...typed }), [typed]);
  return [form, (changes) => setTyped((old) => ({ ...old, ...changes }))];
}

function usePlan(board: number, form: Form) {
  const [plan, setPlan] = useState({ command_line: "", problem: "" });
  useEffect(() => {
    let isCurrent = true;
    const timer = setTimeout(async () => {
      // The page's banner tells of a server that has gone.
      const answer = await ask<typeof plan>("plan", { board, form }).catch(() => undefined);
      if (isCurrent && answer) setPlan(answer);
    }, PLAN_DELAY_MS);
    return () => {
      isCurrent = false;
      clearTimeout(timer);
    };
  }, [board, form]);
  return plan;
}

interface Props {
  index: number;
  board: BoardView;
  form: Form;
  change: Change;
  /** Why it cannot be started now. */
  obstacle: string;
  pickedName?: string;
  onStarted(): void;
}

export function StartForm({ index, board, form, change, obstacle, pickedName, onStarted }: Props) {
  const plan = usePlan(index, form);
  const action = useAction();
  const [isBrowsing, setBrowsing] = useState(false);
  useEffect(action.clear, [form]);
  const text = (key: TextKey) => ({
    value: form[key],
    onInput: (value: string) => change({ [key]: value }),
  });
  const isWatch = form.action === "watch";
  const hasSecond = form.two_passes && form.target !== "system";
  const isOff = action.isBusy || Boolean(obstacle);
  const submit = (event: Event) => {
    event.preventDefault();
    if (!isOff) action.run(() => ask("start", { board: index, form }).then(onStarted));
  };
  const where = board.is_private ? "here" : "on the board";
  return (
    <>
      <form class="card start" aria-label="Start" onSubmit={submit}>
        <Choice
          label="Action"
          look="tabs"
          choices={[
            ["record", "Record"],
            ["watch", "Watch for a glitch"],
          ]}
          value={form.action}
          onChange={(value) => change({ action: value })}
        />
        <div class="scroll">
          <Choice
            label="Target"
            look="segments"
            choices={[
              ["command", "Command"],
              ["process", "Process"],
              ["unit", "Unit"],
              ["system", "System"],
            ]}
            value={form.target}
            onChange={(target) => change({ target })}
          />
          {form.target === "command" && (
            <Field
              label={`Command to launch ${where}`}
              placeholder="./my-program --its-flag"
              isCode
              {...text("command")}
            />
          )}
          {form.target === "process" && (
            <Field
              label="PID or name"
              placeholder="or pick one from the list"
              hint={pickedName}
              isCode
              {...text("process")}
            />
          )}
          {form.target === "unit" && (
            <Field
              label="systemd unit, or /cgroup"
              placeholder="camerad"
              isCode
              {...text("unit")}
            />
          )}
          {form.target === "system" && <small class="muted">Every process, on every CPU.</small>}
          {isWatch ? (
            <>
              <ListField
                label="Take a snapshot when"
                placeholder="a rule; with none, only by hand"
                another="or when"
                values={form.rules}
                onChange={(rules) => change({ rules })}
              />
              <div class="examples">
                {RULES.map((rule) => (
                  <button
                    key={rule}
                    type="button"
                    title="Add this rule"
                    onClick={() => change({ rules: [...form.rules.filter(Boolean), rule] })}
                  >
                    {rule}
                  </button>
                ))}
              </div>
              <div class="row">
                <Field label="Before" placeholder="5 s" {...text("before")} />
                <Field label="After" placeholder="1 s" {...text("after")} />
                <Field label="Snapshots" placeholder="1" {...text("count")} />
              </div>
            </>
          ) : (
            <>
              <div class="row">
                <Field
                  label="Duration"
                  placeholder={form.target === "command" && !hasSecond ? "until it exits" : "10 s"}
                  {...text("duration")}
                />
                <Field label="Frequency, Hz" placeholder="1000" {...text("frequency")} />
              </div>
              {form.target !== "system" && (
                <Check checked={form.two_passes} onChange={(two_passes) => change({ two_passes })}>
                  Two passes <small class="muted">events go with the second</small>
                </Check>
              )}
              {hasSecond && (
                <div class="row">
                  <Field label="Second duration" placeholder="10 s" {...text("second_duration")} />
                  <Field
                    label="Second frequency"
                    placeholder="1000"
                    {...text("second_frequency")}
                  />
                </div>
              )}
            </>
          )}
          <Check checked={form.off_cpu} onChange={(off_cpu) => change({ off_cpu })}>
            Off-CPU <small class="muted">where threads wait</small>
          </Check>
          <Check checked={form.latency} onChange={(latency) => change({ latency })}>
            Latency <small class="muted">what made a thread late</small>
          </Check>
          {!isWatch && (
            <Field
              label="Events"
              placeholder="cycles page-faults"
              isCode
              value={form.events.join(" ")}
              onInput={(value) => change({ events: value.split(" ") })}
            >
              <Button onClick={() => setBrowsing(true)}>Browse</Button>
            </Field>
          )}
          <ListField
            label="Probes"
            placeholder="a function whose calls to time"
            another="another function"
            values={form.probes}
            onChange={(probes) => change({ probes })}
          />
          <Field
            label="Other flags"
            placeholder="--cwd DIR --env NAME=1"
            isCode
            {...text("flags")}
          />
        </div>
        <footer>
          <Problem text={action.error} />
          {plan.command_line ? (
            <CommandLine text={plan.command_line} />
          ) : (
            !action.error && <p class="command-line muted">{sentence(plan.problem)}</p>
          )}
          <button type="submit" class="control primary" aria-disabled={isOff}>
            {action.isBusy
              ? "Starting…"
              : obstacle || (isWatch ? "Arm the flight recorder" : "Start recording")}
          </button>
        </footer>
      </form>
      {/* Inside the form, Enter in its search would start the run. */}
      {isBrowsing && (
        <EventDialog
          board={index}
          chosen={form.events}
          onChange={(events) => change({ events })}
          onClose={() => setBrowsing(false)}
        />
      )}
    </>
  );
}
