// Mounts whatever parts this page has.

import "../common/styles/index.css";
import "./page.css";
import { type EmbeddedCode, embeddedCode, fetchedCode } from "../functions/code_source";
import { mountFunctions } from "../functions/mount";
import type { PackedRecording } from "../recording/data";
import { Recording } from "../recording/recording";
import { RecordingView } from "../recording/recording_view";
import { mountFindings } from "../tables/findings";
import { mountTables } from "../tables/tables";
import { mountTimeline } from "../timeline/mount";
import { Address } from "../view/address";
import { mountLinkProblems } from "../view/link_problems";
import { DifferenceView, mountDifferenceFlame, type PackedDifference } from "./difference_panel";
import { mountRecordingFlame } from "./flame_panel";
import { mountNavigation } from "./navigation";

interface PageData {
  recording?: PackedRecording;
  difference?: PackedDifference;
  /** A page with functions has their code, or the address of a server that has it. */
  code?: EmbeddedCode;
  codeUrl?: string;
}

function mount<Host extends HTMLElement>(selector: string, start: (host: Host) => void): void {
  for (const host of document.querySelectorAll<Host>(selector)) start(host);
}

const data: PageData = JSON.parse(document.getElementById("data")?.textContent ?? "{}");
const address = new Address();

mount("nav", mountNavigation);
mount(".answers", mountFindings);
if (data.recording) {
  const view = new RecordingView(address, new Recording(data.recording));
  mount("#timeline", (host) => mountTimeline(host, view));
  mount("#flame", (host) => mountRecordingFlame(host, view));
  const code = data.code
    ? embeddedCode(data.code)
    : fetchedCode(new URL(data.codeUrl ?? "", location.href));
  mount("#functions", (host) => mountFunctions(host, view, code));
}
if (data.difference) {
  const view = new DifferenceView(address, data.difference);
  mount("#flame", (host) => mountDifferenceFlame(host, view));
}
mount("#tables", (host) => mountTables(host, address));
mountLinkProblems(document.body, address);
address.start();
