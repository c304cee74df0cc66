/*! Includes Preact, © Jason Miller, under the MIT licence: see preact.LICENSE beside this file. */

import "../common/styles/index.css";
import "./styles/frame.css";
import "./styles/widgets.css";
import "./styles/board.css";
import "./styles/runs.css";
import { h, render } from "preact";
import { App } from "./app";
import { reportAddress } from "./server";

// `perfboard ui RUN` prints such an address.
const key = new URLSearchParams(location.hash.slice(1)).get("open");
if (key && location.pathname === "/") location.replace(reportAddress([key]));
else render(h(App, null), document.body);
