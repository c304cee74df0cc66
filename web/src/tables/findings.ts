// The findings and the verdict. Long texts are cut until every figure is on the first screen.

import "./findings.css";
import { button, oncePerFrame } from "../common/dom";
import { followOnClick } from "./follow";

const LINE_LIMITS = [6, 4, 3, 2, 1];
const VERDICT_WIDTHS = ["330px", "40%", "50%"];
const MARGIN_PX = 8;

export function mountFindings(host: HTMLElement): void {
  const cards = Array.from(host.querySelectorAll<HTMLElement>(":scope > section"), mountCard);
  const fit = () => {
    for (const card of cards) card.uncut();
    shareWidth(host);
    for (const card of cards) card.fit();
  };
  addEventListener("resize", oncePerFrame(fit));
  fit();
  followOnClick(host, "li");
}

/** A long verdict beside a few findings would push the graphs off the first screen. */
function shareWidth(host: HTMLElement): void {
  const heightWith = (width: string) => {
    host.style.setProperty("--verdict-width", width);
    return host.offsetHeight;
  };
  const heights = VERDICT_WIDTHS.map(heightWith);
  heightWith(VERDICT_WIDTHS[heights.indexOf(Math.min(...heights))]);
}

function mountCard(card: HTMLElement): { uncut(): void; fit(): void } {
  let isWhole = false;
  const texts = [...card.querySelectorAll<HTMLElement>(".text")];
  const overflows = () => card.getBoundingClientRect().bottom + scrollY > innerHeight - MARGIN_PX;
  const uncut = () => {
    card.style.removeProperty("--lines");
    card.style.setProperty("--aside-lines", isWhole ? "none" : "min(var(--lines, 2), 2)");
    card.classList.remove("dense");
  };
  const fit = () => {
    uncut();
    for (const lines of isWhole ? [] : LINE_LIMITS) {
      if (overflows()) card.style.setProperty("--lines", String(lines));
    }
    card.classList.toggle("dense", !isWhole && overflows());
    const cut = texts.filter((text) => text.scrollHeight > text.clientHeight + 1);
    for (const text of texts) text.title = cut.includes(text) ? (text.textContent ?? "") : "";
    toggle.hidden = !isWhole && !cut.length;
    toggle.textContent = isWhole ? "Shorten" : "Show in full";
  };
  const toggle = button(
    "",
    () => {
      isWhole = !isWhole;
      fit();
    },
    "more",
  );
  card.querySelector("header")?.append(toggle);
  return { uncut, fit };
}
