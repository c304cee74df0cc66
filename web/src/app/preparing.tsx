// Stands in for a report at its own address until the server has made it, and then reloads.

import { useEffect, useState } from "preact/hooks";
import { address, ask, messageOf } from "./server";
import type { RunView, Work } from "./state";
import { Button, Empty, Problem, Progress } from "./widgets";
import { capitalized } from "./words";

const POLL_MS = 150;

export function Preparing({ runs }: { runs: RunView[] }) {
  const query = new URLSearchParams(location.search);
  const [before, after] = ["before", "after"].map(
    (side) => query.get(side)?.split(",").filter(Boolean) ?? [],
  );
  const run_pass = query.get("pass") ?? "";
  const subject = { before, after, run_pass, is_offline: query.has("offline") };
  const [work, setWork] = useState<Work>({ state: "working", text: "waiting", fraction: null });
  const [attempt, setAttempt] = useState(0);
  useEffect(() => {
    const poll = async (again: boolean) => {
      const news = await ask<Work>("prepare", { subject, again }).catch(
        (error): Work => ({ state: "failed", text: messageOf(error), fraction: null }),
      );
      setWork(news);
      if (news.state === "ready") location.reload();
      if (news.state === "working") setTimeout(poll, POLL_MS, false);
    };
    poll(true);
  }, [attempt]);
  const names = (keys: string[]) =>
    keys.map((key) => runs.find((run) => run.key === key)?.name ?? "the run").join(", ");
  const what = after.length ? `${names(before)} with ${names(after)}` : names(before);
  const back = (
    <a class="control" href={`${address("/")}#runs`}>
      All runs
    </a>
  );
  return (
    <main class="card preparing">
      {work.state === "failed" ? (
        <Empty title={`Could not ${after.length ? "compare" : "open"} ${what}`}>
          <Problem text={work.text} />
          <div class="row">
            <Button onClick={() => setAttempt(attempt + 1)}>Try again</Button>
            {back}
          </div>
        </Empty>
      ) : work.state === "ready" && subject.is_offline ? (
        <Empty title="The report is in your downloads">
          It is one file, which needs no network and no perfboard.
          <Button onClick={() => history.back()}>Back to the report</Button>
        </Empty>
      ) : (
        <Empty title={`${after.length ? "Comparing" : "Opening"} ${what}`}>
          <Progress fraction={work.fraction} label="Progress" />
          <span role="status">{capitalized(work.text || "ready")}…</span>
        </Empty>
      )}
    </main>
  );
}
