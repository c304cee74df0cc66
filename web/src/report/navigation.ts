// The bar at the top of the page.

import { keyHelpButton } from "../common/keys";
import { themeButton } from "../common/theme";

export function mountNavigation(bar: HTMLElement): void {
  bar.append(themeButton(), keyHelpButton());
  const jump = bar.querySelector("select");
  jump?.addEventListener("change", () => document.getElementById(jump.value)?.scrollIntoView());
  jump?.addEventListener("blur", () => {
    jump.value = "";
  });
}
