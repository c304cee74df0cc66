// Making elements and the tooltip. Names only ever enter the page as text nodes.

function byId(id) {
  return document.getElementById(id);
}

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

/** Shows `{title, lines}` beside the pointer; hides the tooltip when there is no `tip`. */
function showTooltip(event, tip) {
  const box = byId("tooltip");
  box.hidden = !tip;
  if (!tip) return;
  const lines = tip.lines.filter(Boolean).map((line) => element("div", "", line));
  box.replaceChildren(element("strong", "", tip.title), ...lines);
  const { clientWidth, clientHeight } = document.documentElement;
  const fitsBelow = event.clientY + box.offsetHeight + 24 < clientHeight;
  box.style.left = `${clamp(event.clientX + 14, 8, clientWidth - box.offsetWidth - 8)}px`;
  box.style.top = `${fitsBelow ? event.clientY + 18 : event.clientY - box.offsetHeight - 10}px`;
}

function hideTooltip() {
  showTooltip(null, null);
}

/** Runs the action that `actions` has for a key press, unless it is a shortcut of the browser. */
function onKeys(target, actions) {
  target.addEventListener("keydown", (event) => {
    const typing = event.target !== target && event.target.matches("input[type=search], select");
    if (typing || event.ctrlKey || event.metaKey || event.altKey || !actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  });
}

/** Wraps `draw` so that any number of calls cause one drawing, before the next frame. */
function oncePerFrame(draw) {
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
