// Starts whatever parts this page has.

function startTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const setDark = (dark) => {
    document.documentElement.dataset.theme = dark ? "dark" : "light";
    dispatchEvent(new Event("themechange"));
  };
  const toggle = () => setDark(document.documentElement.dataset.theme !== "dark");
  system.addEventListener("change", () => setDark(system.matches));
  byId("theme").addEventListener("click", toggle);
  setDark(system.matches);
}

function startRecording(data) {
  const recording = new Recording(data);
  const view = new View(recording);
  if (byId("timeline")) listenToTimeline(new Timeline(recording, view), view);
  if (byId("flame")) startFlamePanel(recording, view);
}

function start() {
  startTheme();
  document.querySelectorAll("section table").forEach(startTable);
  const { recording, difference } = JSON.parse(byId("data").textContent);
  if (recording) startRecording(recording);
  if (difference) startDifferencePanel(difference);

  const showKeys = () => byId("keys").open || byId("keys").showModal();
  byId("show-keys").addEventListener("click", showKeys);
  onKeys(document.body, { "/": () => byId("search")?.select(), "?": showKeys });
  addEventListener("scroll", hideTooltip, { passive: true });
}

start();
