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

function startNavigation() {
  const jump = byId("jump");
  jump.addEventListener("change", () => byId(jump.value).scrollIntoView());
  jump.addEventListener("blur", () => (jump.value = ""));
  // Following a link would replace the fragment, which holds the view.
  for (const link of document.querySelectorAll("nav a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      const section = document.querySelector(link.hash);
      section.scrollIntoView();
      section.querySelector("[tabindex]")?.focus({ preventScroll: true });
    });
  }
}

function startRecording(data) {
  const recording = new Recording(data);
  const view = new View(recording);
  if (byId("timeline")) listenToTimeline(new Timeline(recording, view), view);
  if (byId("flame")) startFlamePanel(recording, view);
}

function start() {
  startTheme();
  startNavigation();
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
