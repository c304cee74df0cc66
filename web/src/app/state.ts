// What the server says. client/perfboard/ui/views.py has the same types, with their meanings.

export interface Notice {
  level: string;
  text: string;
}

export interface Work {
  state: "working" | "ready" | "failed";
  text: string;
  fraction: number | null;
}

export interface ServerView {
  max_upload_bytes: number;
  why_no_board: string;
}

export interface BoardView {
  name: string;
  is_private: boolean;
  link: "connecting" | "connected" | "unreachable" | "refused";
  problem: string;
  since_s: number;
  restarted_s: number | null;
  hostname: string;
  version: string;
  is_outdated: boolean;
  activity: "idle" | "recording" | "watching";
}

export interface Reading {
  at_s: number;
  cpu: (number | null)[];
  memory: number | null;
  temperature: number | null;
}

export interface UsageSeries {
  name: string;
  unit: string;
  product: string[];
  series: (number | null)[];
}

export interface UsageFrame {
  system: UsageSeries[];
  memory: Record<string, number | null>;
  pressure: Record<string, number | null>;
}

export interface ThreadView {
  tid: number;
  name: string;
  cpu_share: number;
}

export interface ProcessView {
  pid: number;
  name: string;
  user: string;
  command_line: string;
  resident_bytes: number;
  cpu_share: number | null;
  thread_count: number;
  threads: ThreadView[];
}

export interface EventView {
  name: string;
  group: string;
  description: string;
}

export interface RecordingView {
  run_id: string;
  run_key: string | null;
  target: string;
  asked_by: string;
  command_line: string;
  phase: string;
  has_ended: boolean;
  has_recording: boolean;
  is_stopping: boolean;
  elapsed_s: number;
  duration_s: number | null;
  fraction: number | null;
  error: string;
  exit_status: number | null;
  notices: Notice[];
}

export interface FunctionView {
  name: string;
  full_name: string;
  library: string;
  is_kernel: boolean;
  self_samples: number;
  total_samples: number;
}

export interface ProfileView {
  phase: string;
  samples: number;
  functions: FunctionView[];
  node_parent: number[];
  node_function: number[];
  node_samples: number[];
  note: string;
}

export interface OutputView {
  text: string;
  omitted_bytes: number;
  is_at_limit: boolean;
}

export interface WatchView {
  state: string;
  rules: string[];
  target: string;
  taken: number;
  count: number;
  reason: string;
  has_failed: boolean;
  command_line: string;
  run_keys: string[];
  notices: Notice[];
}

export interface RunView {
  key: string;
  name: string;
  target: string;
  status: string;
  started_s: number | null;
  size_bytes: number;
  hostname: string;
  trigger: string;
  board: number | null;
  is_kept: boolean;
  path: string;
  origin: "fetched" | "given" | "uploaded" | null;
  work: Work | null;
}

/** As client/perfboard/ui/forms.py reads it. */
export interface Form {
  action: "record" | "watch";
  target: "command" | "process" | "unit" | "system";
  command: string;
  process: string;
  unit: string;
  duration: string;
  frequency: string;
  two_passes: boolean;
  second_duration: string;
  second_frequency: string;
  events: string[];
  off_cpu: boolean;
  latency: boolean;
  probes: string[];
  rules: string[];
  before: string;
  after: string;
  count: string;
  flags: string;
}

/** The parts from `history` on are of the chosen board. */
export interface State {
  server: ServerView;
  boards: BoardView[];
  runs: RunView[];
  history?: Reading[];
  frame?: UsageFrame | null;
  processes?: ProcessView[] | null;
  recording?: RecordingView | null;
  profile?: ProfileView | null;
  output?: OutputView | null;
  watch?: WatchView | null;
}
