// Tracks of one kind, of which only the first few are shown until the reader asks for all.

import { button, element, setText } from "../common/dom";
import type { Track } from "./track";

export class TrackGroup {
  readonly element: HTMLElement;
  shown: Track[] = [];
  private readonly list = element("div");
  private readonly more: HTMLButtonElement;
  private showsAll = false;

  constructor(
    name: string,
    private readonly noun: string,
    private readonly limit: number,
    onToggle: () => void,
  ) {
    const toggle = () => {
      this.showsAll = !this.showsAll;
      onToggle();
    };
    this.more = button("", toggle, "more");
    this.element = element("div", `tracks-${name}`, this.list, this.more);
  }

  /** Shows the tracks of the first `items` and of those that are `kept`, in their order. */
  arrange<Item>(
    items: Item[],
    trackOf: (item: Item) => Track,
    isKept: (item: Item) => boolean = () => false,
  ): void {
    const few = items.filter((item, index) => index < this.limit || isKept(item));
    const rest = items.length - few.length;
    this.more.hidden = rest < 2;
    setText(
      this.more,
      this.showsAll ? `Show fewer ${this.noun}` : `Show ${rest} more ${this.noun}`,
    );
    this.shown = (this.showsAll || rest < 2 ? items : few).map(trackOf);
    const rows = this.shown.map((track) => track.element);
    if (
      rows.length === this.list.children.length &&
      rows.every((row, i) => row === this.list.children[i])
    )
      return;
    const focused = document.activeElement;
    this.list.replaceChildren(...rows);
    if (focused instanceof HTMLElement && this.list.contains(focused))
      focused.focus({ preventScroll: true });
  }
}
