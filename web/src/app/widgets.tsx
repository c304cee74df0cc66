// Small parts that several screens use.

import type { ComponentChildren } from "preact";
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Notice } from "./state";
import { capitalized, sentence } from "./words";

type Children = { children?: ComponentChildren };

/** Holds elements that were made without Preact. `make` is called once. */
export function Native({ make }: { make: () => HTMLElement[] }) {
  const host = useRef<HTMLSpanElement>(null);
  useLayoutEffect(() => host.current?.replaceChildren(...make()), []);
  return <span class="contents" ref={host} />;
}

export function Dialog(props: Children & { title: string; onClose(): void; class?: string }) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const opener = document.activeElement as HTMLElement | null;
    dialog.current?.showModal();
    return () => void setTimeout(() => opener?.focus());
  }, []);
  return (
    <dialog ref={dialog} class={props.class} aria-label={props.title} onClose={props.onClose}>
      <h2>{props.title}</h2>
      {props.children}
    </dialog>
  );
}

interface ButtonProps extends Children {
  onClick(): void;
  kind?: "primary" | "danger" | "quiet";
  /** It keeps the keyboard's focus, which a `disabled` one would lose. */
  isOff?: boolean;
  label?: string;
  title?: string;
  pressed?: boolean;
}

export function Button({ onClick, kind, isOff, label, title, pressed, children }: ButtonProps) {
  return (
    <button
      type="button"
      class={`control ${kind ?? ""}`}
      aria-disabled={isOff}
      aria-label={label}
      aria-pressed={pressed}
      title={title}
      onClick={() => isOff || onClick()}
    >
      {children}
    </button>
  );
}

interface ChoiceProps<Value> {
  label: string;
  look: "segments" | "tabs";
  choices: [Value, ComponentChildren][];
  value: Value;
  onChange(value: Value): void;
}

/** Radio buttons underneath, so that the arrow keys work. */
export function Choice<Value extends string>(props: ChoiceProps<Value>) {
  const name = useId();
  return (
    <div class={props.look} role="radiogroup" aria-label={props.label}>
      {props.choices.map(([value, text]) => (
        <label key={value}>
          <input
            type="radio"
            name={name}
            checked={value === props.value}
            onChange={() => props.onChange(value)}
          />
          <span>{text}</span>
        </label>
      ))}
    </div>
  );
}

export function Check(props: Children & { checked: boolean; onChange(checked: boolean): void }) {
  return (
    <label class="check">
      <input
        type="checkbox"
        checked={props.checked}
        onChange={(event) => props.onChange(event.currentTarget.checked)}
      />
      <span>{props.children}</span>
    </label>
  );
}

export function Filter(props: { label: string; value: string; onInput(text: string): void }) {
  return (
    <input
      type="search"
      class="control filter"
      aria-label={props.label}
      placeholder={props.label}
      value={props.value}
      onInput={(event) => props.onInput(event.currentTarget.value)}
    />
  );
}

export function Empty({ title, children }: Children & { title: string }) {
  return (
    <div class="empty">
      <h2>{title}</h2>
      {children}
    </div>
  );
}

export function Problem({ text }: { text?: string }) {
  return text ? (
    <p class="notice error" role="alert">
      {sentence(text)}
    </p>
  ) : null;
}

/** Folded, so that they do not push the graph out of sight. */
export function Notices({ notices }: { notices: Notice[] }) {
  if (!notices.length) return null;
  const isWarning = ({ level }: Notice) => level !== "note";
  const [first, ...rest] = [...notices.filter(isWarning), ...notices.filter((n) => !isWarning(n))];
  return (
    <details class={`notice ${isWarning(first) ? "warning" : "note"}`}>
      <summary>
        {rest.length > 0 && <b>1 of {notices.length} · </b>}
        {capitalized(first.level)}: {first.text}
      </summary>
      {rest.map(({ level, text }) => (
        <p key={text}>
          {capitalized(level)}: {text}
        </p>
      ))}
    </details>
  );
}

/** With no `fraction`, it only shows that something is going on. */
export function Progress({ fraction, label }: { fraction: number | null; label: string }) {
  const percent = fraction === null ? undefined : Math.round(100 * fraction);
  return (
    <div class="progress" role="progressbar" aria-label={label} aria-valuenow={percent}>
      <i style={{ width: percent === undefined ? "" : `${percent}%` }} />
    </div>
  );
}

/** A figure over a bar of its size. */
export function Share({ share }: { share: number }) {
  return (
    <span class="share">
      <i style={{ width: `${Math.min(100, 100 * share)}%` }} />
      <span>{(100 * share).toFixed(1)} %</span>
    </span>
  );
}

export function Dot({ tone }: { tone: "good" | "live" | "armed" | "bad" | "idle" }) {
  return <i class={`dot ${tone}`} />;
}

export function CommandLine({ text }: { text: string }) {
  const [said, setSaid] = useState("");
  useEffect(() => setSaid(""), [text]);
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => setSaid("Copied"),
      () => setSaid("Not allowed"),
    );
  return (
    <div class="command-line">
      <Button kind="quiet" onClick={copy} title="Copy the command line">
        {said || "Copy"}
      </Button>
      <code>
        {text.split(" ").map((word, index) => [index > 0 && " ", <span key={index}>{word}</span>])}
      </code>
    </div>
  );
}
