// Says what was wrong with a link, wherever the page is scrolled to.

import "./link_problems.css";
import { button, element, labelled } from "../common/dom";
import type { Address } from "./address";

const MAX_SHOWN = 5;
const MAX_LENGTH = 400;

export function mountLinkProblems(host: HTMLElement, address: Address): void {
  const notice = host.appendChild(element("div", "link-problems"));
  notice.setAttribute("role", "alert");
  const dismiss = labelled(
    button("×", () => show([])),
    "Dismiss",
  );
  function show(problems: string[]): void {
    notice.hidden = !problems.length;
    if (notice.hidden) return;
    const lines = problems.slice(0, MAX_SHOWN).map((text) => element("div", "", shortened(text)));
    if (problems.length > MAX_SHOWN)
      lines.push(element("div", "", `and ${problems.length - MAX_SHOWN} more`));
    const heading = element("strong", "", "Part of this link was left out");
    notice.replaceChildren(element("div", "", heading, ...lines), dismiss);
  }
  show([]);
  address.onChange(() => show(address.problems));
}

function shortened(text: string): string {
  const half = MAX_LENGTH / 2;
  return text.length > MAX_LENGTH ? `${text.slice(0, half)}…${text.slice(-half)}` : text;
}
