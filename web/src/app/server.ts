// Talking to `perfboard ui`. Every request carries the token of the page's own address.

import { useEffect, useRef, useState } from "preact/hooks";
import type { State } from "./state";

const POLL_MS = 500;
const HIDDEN_POLL_MS = 5000;
const SILENCE_MS = 6000; // a stopped server, or a dead SSH tunnel, closes nothing
const GONE =
  "perfboard ui does not answer. If it has ended, start it again and open the new address: " +
  "no run is lost.";

export function address(path: string, query: Record<string, string> = {}): string {
  const token = new URLSearchParams(location.search).get("token") ?? "";
  return `${path}?${new URLSearchParams({ ...query, token })}`;
}

export function reportAddress(before: string[], after: string[] = []): string {
  const sides = { before: before.join(), ...(after.length ? { after: after.join() } : {}) };
  return address("/report", sides);
}

/** Rejects with an error whose message is for the user. */
export async function send<Answer>(url: string, request: RequestInit): Promise<Answer> {
  const response = await fetch(url, request).catch(() => Promise.reject(new Error(GONE)));
  const isJson = response.headers.get("content-type") === "application/json";
  if (!isJson) throw new Error(await response.text());
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

export function ask<Answer = null>(name: string, body: object = {}): Promise<Answer> {
  return send(address(`/api/${name}`), { method: "POST", body: JSON.stringify(body) });
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The server's state, kept current. `problem` says why it has stopped being so. */
export function useServerState(board: number, isLooking: boolean) {
  const [known, setKnown] = useState<{ board: number; state: State }>();
  const [problem, setProblem] = useState("");
  const looking = useRef(isLooking);
  looking.current = isLooking;
  useEffect(() => {
    let have: string[] = [];
    let timer = 0;
    let isBusy = false;
    let hasEnded = false;
    const poll = async () => {
      if (isBusy) return;
      isBusy = true;
      clearTimeout(timer);
      const silence = setTimeout(() => hasEnded || setProblem(GONE), SILENCE_MS);
      try {
        const is_looking = looking.current && !document.hidden;
        type News = { digests: string[]; parts: State };
        const { digests, parts } = await ask<News>("state", { board, have, is_looking });
        if (hasEnded) return;
        have = digests;
        if (Object.keys(parts).length)
          setKnown((old) => ({ board, state: { ...old?.state, ...parts } }));
        setProblem("");
      } catch (error) {
        setProblem(messageOf(error));
      }
      clearTimeout(silence);
      isBusy = false;
      if (!hasEnded) timer = window.setTimeout(poll, document.hidden ? HIDDEN_POLL_MS : POLL_MS);
    };
    poll();
    document.addEventListener("visibilitychange", poll);
    return () => {
      hasEnded = true;
      clearTimeout(timer);
      document.removeEventListener("visibilitychange", poll);
    };
  }, [board]);
  if (!known || known.board === board) return { state: known?.state, problem };
  const { server, boards, runs } = known.state; // the rest is of another board
  return { state: { server, boards, runs } as State, problem };
}

/** A request that the user makes: whether it is under way, and why the last one failed. */
export function useAction() {
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState("");
  const run = async (action: () => Promise<unknown>) => {
    setBusy(true);
    setError("");
    await action().catch((failure) => setError(messageOf(failure)));
    setBusy(false);
  };
  return { isBusy, error, run, clear: () => setError("") };
}

/** Asks once, when `isWanted` first holds. */
export function useAnswer<Answer>(name: string, board: number, isWanted = true) {
  const [result, setResult] = useState<{ answer?: Answer; error?: string }>({});
  useEffect(() => {
    if (!isWanted) return;
    ask<Answer>(name, { board }).then(
      (answer) => setResult({ answer }),
      (error) => setResult({ error: messageOf(error) }),
    );
  }, [name, board, isWanted]);
  return result;
}
