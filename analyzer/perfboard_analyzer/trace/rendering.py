"""Style, layout and paint, and scripts that force layout again and again."""

from collections import Counter, defaultdict

from perfboard_analyzer.names import script_location
from perfboard_analyzer.results.trace import ForcedLayout, RenderingStep, Script
from perfboard_analyzer.trace.index import SliceIndex

_STYLE, _LAYOUT = "UpdateLayoutTree", "Layout"
_STEPS = (_STYLE, _LAYOUT, "PrePaint", "Paint")
_SCRIPT_NAMES = (
    "FunctionCall",
    "EvaluateScript",
    "RunMicrotasks",
    "V8.Execute",
    "v8.callFunction",
    "v8.evaluateModule",
    "v8.run",
)


def rendering_steps(index: SliceIndex) -> dict[str, RenderingStep]:
    steps = {name: RenderingStep(*index.totals(index.named(name))) for name in _STEPS}
    elements = [index.details(row).get("elements", 0) for row in index.named(_STYLE)]
    steps[_STYLE].elements, steps[_STYLE].most_elements = sum(elements), max(elements, default=0)
    return steps


def forced_layouts(index: SliceIndex, repeats: int) -> list[ForcedLayout]:
    """Layout is forced when it runs inside a script, which has asked for a size or style."""
    by_task: dict[int, dict[int, int]] = defaultdict(dict)  # the script of each forced row
    scripts = index.outermost_by_thread(index.named(*_SCRIPT_NAMES))
    for row in index.named(_STYLE) + index.named(_LAYOUT):
        script = index.enclosing(row, scripts)
        if script is not None:
            task = index.enclosing(script, index.tops)
            by_task[script if task is None else task][row] = script
    found = []
    for task, forced in by_task.items():
        names = Counter(map(index.name, forced))
        if max(names.values()) >= repeats:
            _, total_ns, *_ = index.totals(forced)
            cause = _main_script(index, forced)
            found.append(
                ForcedLayout(index.slice(task), names[_LAYOUT], names[_STYLE], total_ns, cause)
            )
    return sorted(found, key=lambda each: -each.total_ns)


def _main_script(index: SliceIndex, forced: dict[int, int]) -> Script:
    """Several scripts may force layout in one task: blame the one that does it most often."""

    def script_of(row: int) -> Script:
        return Script(*map(index.details(row).get, ("function", "url", "line")))

    suspects = list(map(script_of, forced))
    places = Counter(filter(None, map(script_location, suspects)))
    if places:
        return max(suspects, key=lambda suspect: places[script_location(suspect)])
    outer = Counter(forced.values()).most_common(1)[0][0]
    return next(filter(script_location, map(script_of, index.within(outer))), script_of(outer))
