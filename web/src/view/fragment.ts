// The text of a link.

export function parseFragment(hash: string): [name: string, text: string][] {
  return [...new URLSearchParams(hash.replace(/^#/, ""))];
}

/** Leaves alone the punctuation that makes a link readable. */
export function formatFragment(parts: [name: string, text: string][]): string {
  return String(new URLSearchParams(parts)).replace(/%(3B|3A|40|2C|2F)/g, decodeURIComponent);
}

/** A call path as one text, with `;` between the names as in folded stacks. */
export function joinPath(names: readonly string[]): string {
  return names.map((name) => name.replace(/[\\;]/g, "\\$&")).join(";");
}

export function splitPath(text: string | null): string[] {
  if (!text) return [];
  const names = [""];
  for (const [piece, escaped] of text.matchAll(/\\(.)|./gs)) {
    if (piece === ";") names.push("");
    else names[names.length - 1] += escaped ?? piece;
  }
  return names;
}
