// Mounts whatever parts this page has.

import "../common/styles/index.css";
import "./page.css";
import type { PackedRecording } from "../recording/data";
import { Recording } from "../recording/recording";
import { RecordingView } from "../recording/recording_view";
import { mountTable } from "../tables/table";
import { mountTimeline } from "../timeline/mount";
import { Address } from "../view/address";
import { mountLinkProblems } from "../view/link_problems";
import { DifferenceView, mountDifferenceFlame, type PackedDifference } from "./difference_panel";
import { mountRecordingFlame } from "./flame_panel";
import { mountNavigation } from "./navigation";

interface PageData {
  recording?: PackedRecording;
  difference?: PackedDifference;
}

function mount<Host extends HTMLElement>(selector: string, start: (host: Host) => void): void {
  for (const host of document.querySelectorAll<Host>(selector)) start(host);
}

const data: PageData = JSON.parse(document.getElementById("data")?.textContent ?? "{}");
const address = new Address();

mount("nav", mountNavigation);
mount("section table", mountTable);
if (data.recording) {
  const view = new RecordingView(address, new Recording(data.recording));
  mount("#timeline", (host) => mountTimeline(host, view));
  mount("#flame", (host) => mountRecordingFlame(host, view));
}
if (data.difference) {
  const view = new DifferenceView(address, data.difference);
  mount("#flame", (host) => mountDifferenceFlame(host, view));
}
mountLinkProblems(document.body, address);
address.start();
