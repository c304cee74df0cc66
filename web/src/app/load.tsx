// The board's load over the last minute.

import type { ComponentChildren } from "preact";
import { formatAmount } from "../common/format";
import { chartPaths, mean } from "./chart";
import type { Reading, UsageFrame } from "./state";

const MOST_NAMED_CPUS = 8;

function figure(value: number | null | undefined, unit: string): string {
  return value === null || value === undefined ? "–" : `${Math.round(value)} ${unit}`;
}

interface TileProps {
  title: string;
  value: string;
  detail: string;
  history: Reading[];
  pick(reading: Reading): number | null;
  top?: number;
  children?: ComponentChildren;
}

function Tile({ title, value, detail, history, pick, top = 100, children }: TileProps) {
  const { line, area } = chartPaths(
    history.map((reading) => [reading.at_s, pick(reading)]),
    top,
  );
  return (
    <section class={`card tile ${title.toLowerCase()}`} aria-label={title}>
      <div class="trend">
        <header>
          <h2>{title}</h2>
          <strong>{value}</strong>
          <small title={detail}>{detail}</small>
        </header>
        <svg viewBox="0 0 100 100" preserveAspectRatio="none" role="img">
          <title>{`The last minute, from 0 to ${top}`}</title>
          <path class="area" d={area} />
          <path class="line" d={line} />
        </svg>
      </div>
      {children}
    </section>
  );
}

function Cores({ frame }: { frame: UsageFrame }) {
  const { product = [], series = [] } = frame.system.find(({ name }) => name === "CPU") ?? {};
  const isNamed = series.length <= MOST_NAMED_CPUS;
  return (
    <ul class={isNamed ? "cores named" : "cores"} aria-label="Each CPU">
      {series.map((percent, index) => {
        const text = `${product[index]}: ${percent === null ? "offline" : figure(percent, "%")}`;
        return (
          <li key={index} title={text} aria-label={text}>
            {isNamed && <b>{percent === null ? "–" : Math.round(percent)}</b>}
            <span>
              <i style={{ height: `${percent ?? 0}%` }} />
            </span>
            {isNamed && <small>{product[index]?.replace("CPU", "")}</small>}
          </li>
        );
      })}
    </ul>
  );
}

export function Load({ frame, history }: { frame?: UsageFrame | null; history: Reading[] }) {
  const now = history.at(-1);
  const find = (wanted: string) => frame?.system.find(({ name }) => name === wanted);
  const speeds = find("Frequency")?.series.filter((mhz) => mhz !== null) ?? [];
  const { used_bytes: used, total_bytes: total } = frame?.memory ?? {};
  const sensors = find("Temperature");
  const hottest = sensors?.product[sensors.series.indexOf(now?.temperature ?? -1)] ?? "";
  const stalled = frame?.pressure.cpu;
  const cpuDetails = [
    speeds.length > 0 && `${Math.round(Math.max(...speeds))} MHz`,
    typeof stalled === "number" && `pressure ${figure(stalled, "%")}`,
  ];
  return (
    <div class="tiles">
      <Tile
        title="CPU"
        value={figure(now && mean(now.cpu), "%")}
        detail={cpuDetails.filter(Boolean).join(" · ")}
        history={history}
        pick={({ cpu }) => mean(cpu)}
      >
        {frame && <Cores frame={frame} />}
      </Tile>
      <Tile
        title="Memory"
        value={figure(now?.memory, "%")}
        detail={used && total ? `${formatAmount(used, "B")} of ${formatAmount(total, "B")}` : ""}
        history={history}
        pick={({ memory }) => memory}
      />
      <Tile
        title="Temperature"
        value={figure(now?.temperature, "°C")}
        detail={frame && !sensors ? "no sensor" : hottest}
        history={history}
        pick={({ temperature }) => temperature}
        top={120}
      />
    </div>
  );
}
