// Where a function's source and disassembly come from: the page itself, or a server.

import type { Frame } from "../common/call_tree";

export type SourceRow = [line: number, text: string, self: number, total: number];
export type InstructionRow = [
  address: string,
  text: string,
  self: number,
  total: number,
  place: string,
];

/** As report/html/code.py packs it. A null row is a gap. */
export interface Code {
  event: string;
  unit: string;
  samples: number;
  self: number;
  total: number;
  sources: { name: string; path: string; rows: (SourceRow | null)[] }[];
  /** The lines with a cost whose text was not found. */
  lines: [place: string, self: number, total: number][];
  instructions: (InstructionRow | null)[];
  notes: string[];
}

export type Answer = Code | { reason: string; canRetry?: boolean };
export type CodeSource = (frame: Frame) => Promise<Answer>;

export interface EmbeddedCode {
  functions: (Answer & { name: string; place: string })[];
  otherwise: Answer;
}

export function embeddedCode({ functions, otherwise }: EmbeddedCode): CodeSource {
  return async ({ fullName, place }) =>
    functions.find((each) => each.name === fullName && each.place === place) ?? otherwise;
}

/** Asks once for each function, and again only after a failure. */
export function fetchedCode(url: URL, request: typeof fetch = (to) => fetch(to)): CodeSource {
  const answers = new Map<string, Promise<Answer>>();
  const ask = async (address: string): Promise<Answer> => {
    try {
      const response = await request(address);
      if (!response.ok) throw new Error(`its answer was ${response.status}`);
      return await response.json();
    } catch (error) {
      answers.delete(address);
      const reason = `the server did not send this function's code: ${(error as Error).message}`;
      return { reason, canRetry: true };
    }
  };
  return ({ fullName, place }) => {
    const address = new URL(url);
    address.searchParams.set("function", fullName);
    address.searchParams.set("library", place);
    const answer = answers.get(address.href) ?? ask(address.href);
    answers.set(address.href, answer);
    return answer;
  };
}
