// The bar at the top of the page.

import { oncePerFrame } from "../common/dom";
import { keyHelpButton } from "../common/keys";
import { themeButton } from "../common/theme";

export function mountNavigation(bar: HTMLElement): void {
  bar.append(themeButton(), keyHelpButton());
  const links = [...bar.querySelectorAll<HTMLAnchorElement>(".links a")];
  const markCurrent = () => {
    const top = ({ hash }: HTMLAnchorElement) =>
      document.querySelector(hash)?.getBoundingClientRect().top ?? Infinity;
    const reached = links.filter((link) => top(link) < innerHeight / 3);
    const current = (scrollY > 0 && reached.at(-1)) || links[0];
    for (const link of links) link.setAttribute("aria-current", String(link === current));
  };
  addEventListener("scroll", oncePerFrame(markCurrent), { passive: true });
  markCurrent();
}
