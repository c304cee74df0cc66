// The form's text fields.

import type { ComponentChildren } from "preact";
import { useId } from "preact/hooks";

interface FieldProps {
  label: string;
  value: string;
  placeholder?: string;
  hint?: ComponentChildren;
  isCode?: boolean;
  onInput(value: string): void;
  /** Goes beside the field. */
  children?: ComponentChildren;
}

export function Field({ label, value, placeholder, hint, isCode, onInput, children }: FieldProps) {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      <div class="row">
        <input
          id={id}
          class={isCode ? "control mono" : "control"}
          value={value}
          placeholder={placeholder}
          spellcheck={false}
          autocomplete="off"
          onInput={(event) => onInput(event.currentTarget.value)}
        />
        {children}
      </div>
      {hint && <small class="muted">{hint}</small>}
    </div>
  );
}

interface ListProps {
  label: string;
  another: string;
  placeholder: string;
  values: string[];
  onChange(values: string[]): void;
}

/** One field for each value, and an empty one for the next. */
export function ListField({ label, another, placeholder, values, onChange }: ListProps) {
  const shown = values.at(-1) === "" ? values : [...values, ""];
  const change = (index: number, value: string) => {
    const next = shown.map((old, at) => (at === index ? value : old));
    while (next.at(-1) === "") next.pop();
    onChange(next);
  };
  return (
    <div class="field">
      <span>{label}</span>
      {shown.map((value, index) => (
        <input
          key={index}
          class="control mono"
          aria-label={index ? `${label}, ${index + 1}` : label}
          value={value}
          placeholder={index ? another : placeholder}
          spellcheck={false}
          onInput={(event) => change(index, event.currentTarget.value)}
        />
      ))}
    </div>
  );
}
