// What every view of functions shares: the weights, the selected function, the zoom and the search.

import type { CallTree, Frame, WeightedTree } from "../common/call_tree";
import { type Address, type Changes, type Place, Specificity } from "./address";
import { joinPath, splitPath } from "./fragment";

export abstract class FunctionView {
  /** Where a link to a function leads. The flame graph's panel sets `reveal`. */
  readonly flame: Place = { name: "flame", reveal: () => {} };

  constructor(
    readonly address: Address,
    readonly tree: CallTree,
  ) {}

  /** The weights on `tree` that the flame graph shows: the same object until they change. */
  abstract weights(): WeightedTree;

  /** What those weights are of, in words. */
  abstract caption(): string;

  /** As `weights`, on the tree that the flame graph draws, which may have more levels. */
  flameWeights(): WeightedTree {
    return this.weights();
  }

  onChange(listener: () => void): void {
    this.address.onChange(listener);
  }

  /** The selected function, as an index in `tree.frames`. */
  get function(): number | null {
    const name = this.address.get("function");
    return name === null ? null : (this.framesCalled(name, this.address.get("library"))[0] ?? null);
  }

  set function(index: number | null) {
    this.address.set(this.partsFor(index === null ? undefined : this.tree.frames[index]));
  }

  get search(): string {
    return this.address.get("search") ?? "";
  }

  set search(text: string) {
    this.address.set({ search: text }, "search");
  }

  get zoomPath(): string[] {
    return splitPath(this.address.get("zoom"));
  }

  /** Zooms the flame graph to a box, and selects its function. */
  zoomTo(path: string[], frame: Frame): void {
    const isFunction = frame.kind !== "root" && frame.kind !== "process";
    this.address.set({ zoom: joinPath(path), ...this.partsFor(isFunction ? frame : undefined) });
  }

  /** Call it after defining the parts that choose the weights, on which these depend. */
  protected defineFunctionParts(): void {
    const { address, flame: place } = this;
    const target = { place, specificity: Specificity.target };
    address.define("search", { place, specificity: Specificity.setting });
    address.define("zoom", { ...target, check: (text) => this.checkZoom(splitPath(text)) });
    address.define("function", {
      ...target,
      check: (name) =>
        this.framesCalled(name).length
          ? undefined
          : "no function has this name; search= finds a part of one",
    });
    address.define("library", { check: (library) => this.checkLibrary(library) });
  }

  partsFor(frame: Frame | undefined): Changes {
    if (!frame) return { function: null, library: null };
    const isShared = this.framesCalled(frame.fullName).length > 1;
    return { function: frame.fullName, library: isShared ? frame.place : null };
  }

  private framesCalled(text: string, library: string | null = null): number[] {
    const { frames } = this.tree;
    const find = (isIt: (frame: Frame) => boolean) => {
      const found: number[] = [];
      frames.forEach((frame, index) => {
        if (index && isIt(frame) && (library === null || frame.place === library))
          found.push(index);
      });
      // A frame without a place cannot be named by `library=`, so it is the one meant without it.
      return found.length ? found.sort((a, b) => +!frames[b].place - +!frames[a].place) : undefined;
    };
    // In a link that was typed, the + of `libz.so+0x4f10` arrives as a space.
    const typed = text.replaceAll(" ", "+");
    return (
      find(({ fullName }) => fullName === text) ??
      find(({ name }) => name === text || name === typed) ??
      []
    );
  }

  private checkLibrary(library: string): string | undefined {
    const name = this.address.get("function");
    if (name === null) return "it needs a function= that exists";
    if (this.framesCalled(name, library).length) return undefined;
    const places = this.framesCalled(name).map((index) => this.tree.frames[index].place);
    return `${name} is in ${places.filter(Boolean).join(", ") || "no library"}`;
  }

  private checkZoom(names: string[]): string | undefined {
    const found = this.flameWeights().tree.follow(names).length;
    if (found === names.length) return undefined;
    return found
      ? `${names[found - 1]} does not call ${names[found]}`
      : `no stack begins with ${names[0]}`;
  }
}
