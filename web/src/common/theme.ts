// Light and dark. The colours themselves are in styles/theme.css.

import { button } from "./dom";

export function isDark(): boolean {
  return document.documentElement.dataset.theme === "dark";
}

export function setDark(dark: boolean): void {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  dispatchEvent(new Event("themechange"));
}

export function onThemeChange(listener: () => void, signal?: AbortSignal): void {
  addEventListener("themechange", listener, { signal });
}

/** Follows the system's theme from now on, and returns a button that switches to the other. */
export function themeButton(): HTMLButtonElement {
  const system = matchMedia("(prefers-color-scheme: dark)");
  system.addEventListener("change", () => setDark(system.matches));
  setDark(system.matches);
  const control = button("Theme", () => setDark(!isDark()));
  control.title = "Switch between light and dark";
  return control;
}
