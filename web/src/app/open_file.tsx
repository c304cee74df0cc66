// Opening a file: chosen, dropped anywhere on the page, or named by its path.

import { useEffect, useRef, useState } from "preact/hooks";
import { formatAmount } from "../common/format";
import { Field } from "./fields";
import { ask, reportAddress, useAction } from "./server";
import { dropped, type Upload, upload, uploadOf } from "./upload";
import { Button, Dialog, Problem, Progress } from "./widgets";

interface Props {
  maxBytes: number;
  isOpen: boolean;
  setOpen(isOpen: boolean): void;
}

export function OpenFile({ maxBytes, isOpen, setOpen }: Props) {
  const [path, setPath] = useState("");
  const chooser = useRef<HTMLInputElement>(null);
  const action = useAction();
  const take = (uploads: Upload[] | Promise<Upload[]>) =>
    action.run(async () => {
      const keys = [];
      for (const each of await uploads) keys.push(await upload(each, maxBytes));
      if (keys.length === 1) location.assign(reportAddress(keys));
      else if (keys.length) location.hash = "runs";
      setOpen(false);
    });
  useEffect(() => {
    const onDrag = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setOpen(true);
      if (event.type === "drop") take(dropped(event.dataTransfer));
    };
    const lifetime = new AbortController();
    for (const type of ["dragenter", "dragover", "drop"] as const)
      addEventListener(type, onDrag, { signal: lifetime.signal });
    return () => lifetime.abort();
  }, [maxBytes]);
  if (!isOpen) return null;
  const openPath = (event: Event) => {
    event.preventDefault();
    action.run(async () => location.assign(reportAddress([await ask<string>("add", { path })])));
  };
  const close = () => {
    action.clear();
    setOpen(false);
  };
  return (
    <Dialog title="Open a file" class="open-file" onClose={close}>
      <p class="muted">
        A run's folder, perf.data, perf script text, a .cpuprofile or a trace, gzipped or not.
      </p>
      <div class="drop">
        {action.isBusy ? (
          <Progress fraction={null} label="Uploading" />
        ) : (
          <Button onClick={() => chooser.current?.click()}>Choose files</Button>
        )}
        <span class="muted">
          or drop files or a folder here, up to {formatAmount(maxBytes, "B")}
        </span>
        <input
          ref={chooser}
          type="file"
          multiple
          hidden
          onChange={({ currentTarget: input }) => {
            take(Array.from(input.files ?? [], uploadOf));
            input.value = "";
          }}
        />
      </div>
      <form onSubmit={openPath}>
        <Field
          label="Or a path on this machine, of any size"
          placeholder="~/profiles/perf.data"
          isCode
          value={path}
          onInput={setPath}
        >
          <button type="submit" class="control primary">
            Open
          </button>
        </Field>
      </form>
      <Problem text={action.error} />
      <footer>
        <Button onClick={close}>Close</Button>
      </footer>
    </Dialog>
  );
}
