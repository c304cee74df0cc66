// Rows and findings that lead somewhere.

/** A click anywhere in one of `host`'s `selector` elements follows the first link of that one. */
export function followOnClick(host: HTMLElement, selector: string): void {
  host.addEventListener("click", (event) => {
    const target = event.target as Element;
    const isSelectingText = !getSelection()?.isCollapsed;
    if (isSelectingText || target.closest("a, button")) return;
    target.closest(selector)?.querySelector("a")?.click();
  });
}
