// Cutting a name to the room that it has.

/** Only their offsets tell a stripped library's functions apart, so a cut must spare those. */
export function splitAtOffset(name: string): string[] {
  return name.split(/(?=\+0x[0-9a-f]+$)/);
}

/** The label, its start with "…", or nothing. `room` is in the unit of `widthOf`. */
export function shorten(
  label: string,
  room: number,
  widthOf: (character: string) => number,
): string {
  const fitting = (text: string, limit: number): string => {
    let [left, kept] = [limit, 0];
    for (const character of text) {
      left -= widthOf(character);
      if (left < 0) break;
      kept += character.length;
    }
    return text.slice(0, kept);
  };
  if (fitting(label, room) === label) return label;
  const [name, offset = ""] = splitAtOffset(label);
  for (const end of [`…${offset}`, "…"]) {
    const start = fitting(name, room - [...end].reduce((sum, each) => sum + widthOf(each), 0));
    if (start.length > 1) return start + end;
  }
  return "";
}
