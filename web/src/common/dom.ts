// Making elements. Names only ever enter the page as text nodes.

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className = "",
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** Gives a control the name that a screen reader says. */
export function labelled<Control extends HTMLElement>(control: Control, label: string): Control {
  control.setAttribute("aria-label", label);
  return control;
}

export function button(
  text: string,
  onClick: () => void,
  className = "control",
): HTMLButtonElement {
  const control = element("button", className, text);
  control.type = "button";
  control.addEventListener("click", onClick);
  return control;
}

export function menu(
  label: string,
  choices: [value: string, text: string][],
  onChange: (value: string) => void,
): HTMLSelectElement {
  const control = labelled(element("select", "control"), label);
  for (const [value, text] of choices) control.add(new Option(text, value));
  control.addEventListener("change", () => onChange(control.value));
  return control;
}

export function checkbox(
  text: string,
  onChange: (checked: boolean) => void,
): { label: HTMLLabelElement; input: HTMLInputElement } {
  const input = element("input");
  input.type = "checkbox";
  input.addEventListener("change", () => onChange(input.checked));
  return { label: element("label", "", input, text), input };
}

/** An entry of a legend. `fill` is any CSS background. */
export function swatch(fill: string, meaning: string): HTMLElement {
  const entry = element("span", "swatch", meaning);
  entry.style.setProperty("--swatch", fill);
  return entry;
}

/** Leaves an unchanged text alone, which spares the browser a layout. */
export function setText(node: Node, text: string): void {
  if (node.textContent !== text) node.textContent = text;
}

/** Wraps `draw` so that any number of calls cause one drawing, before the next frame. */
export function oncePerFrame(draw: () => void): () => void {
  let waiting = false;
  return () => {
    if (waiting) return;
    waiting = true;
    requestAnimationFrame(() => {
      waiting = false;
      draw();
    });
  };
}
