// A row or a column of tabs. The caller shows what the selected one stands for.

import "./tabs.css";
import { button, element, labelled } from "../common/dom";

const STEPS: Record<string, number> = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };

export class Tabs<Key extends string> {
  readonly element: HTMLElement;
  selected: Key;
  private readonly buttons = new Map<Key, HTMLButtonElement>();

  constructor(label: string, choices: [Key, string][], onChoose: (key: Key) => void) {
    const choose = (key: Key) => {
      this.select(key);
      this.buttons.get(key)?.focus();
      onChoose(key);
    };
    choices.forEach(([key, text], place) => {
      const tab = button(text, () => choose(key), "");
      tab.setAttribute("role", "tab");
      tab.addEventListener("keydown", (event) => {
        if (!(event.key in STEPS) || event.altKey) return;
        event.preventDefault();
        choose(choices[(place + STEPS[event.key] + choices.length) % choices.length][0]);
      });
      this.buttons.set(key, tab);
    });
    this.element = labelled(element("div", "tabs", ...this.buttons.values()), label);
    this.element.setAttribute("role", "tablist");
    this.selected = choices[0][0];
    this.select(this.selected);
  }

  select(key: Key): void {
    this.selected = key;
    for (const [each, tab] of this.buttons) {
      tab.setAttribute("aria-selected", String(each === key));
      tab.tabIndex = each === key ? 0 : -1;
    }
  }
}
