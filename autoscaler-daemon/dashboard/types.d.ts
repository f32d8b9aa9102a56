// The fields of the daemon's JSON replies that the dashboard reads.

interface Overview {
  set: string;
  namespace: string;
  at: number;
  isLocal: boolean;
  agentdeploys: Summary[];
  journal: JournalSummary | null;
}

interface JournalSummary {
  state: string;
  cause: string;
  sizeBytes: number | null;
  maxBytes: number | null;
  agents: AgentRecords[];
  warnings: string[];
  usage: Usage[];
}

interface Usage {
  agent: string;
  version: string;
  caller: string;
  tasks: number;
  workingSeconds: number;
  tokens: Tokens | null;
}

interface Tokens {
  input: number;
  output: number;
}

interface AgentRecords {
  tasks: number;
  unfinished: number;
  replicaLost: number;
  holdExpired: number;
  droppedByBrokers: number;
  droppedByJournal: number;
  lagSeconds: number;
}

interface Summary {
  name: string;
  verdict: { state: string; cause: string };
  recentCalls: { failureRatio: number; medianSeconds: number; p95Seconds: number } | null;
  unserved: { reason: string; description: string; recent: number }[];
  overdueSends: number;
  oldestSendSeconds: number;
  rollout: Rollout | null;
  lastExit: ProcessExit | null;
  isEntry: boolean;
  peers: { name: string }[];
  callers: CallerTraffic[];
  inflight: number;
  waiting: number;
  waitSeconds: number | null;
  refusedPerSecond: number;
  knee: number;
  kneeAtLeast: number | null;
  confidence: number;
  readyReplicas: number;
  desiredReplicas: number;
  maxReplicas: number | null;
  reason: string;
  replicas: { name: string; inflight: number; state: string; description: string; version: string }[];
  decisions: { at: number; from: number; to: number; reason: string }[];
}

interface Rollout {
  revision: string;
  phase: string;
  reason: string;
  step: number;
  steps: number;
  percent: number;
  new: VersionFigures;
  old: VersionFigures;
}

interface VersionFigures {
  version: string;
  replicas: number;
  calls: number;
  failedCalls: number;
  medianSeconds: number | null;
  p95Seconds: number | null;
}

interface ProcessExit {
  replica: string;
  container: string;
  code: number;
  restarts: number;
  at: string;
}

interface Crash {
  replica: string;
  version: string;
  container: string;
  code: number;
  at: number;
  lines: string[];
}

interface CallerTraffic {
  name: string;
  isInPattern: boolean;
  requestsPerSecond: number;
  deniedPerSecond: number;
  denied: number;
  audited: number;
}

interface HistoryPoint {
  at: number;
  isLoadKnown: boolean;
  inflight: number;
  waiting: number;
  refusedPerSecond: number;
  readyReplicas: number;
  desiredReplicas: number;
}

interface Curve {
  usualSeconds: number | null;
  measured: [number, number][];
}

interface AgentHistory {
  uid: string | null;
  beganAt: number;
  moments: HistoryPoint[];
  curve: Curve | null;
}

interface TaskPage {
  tasks: TaskSummary[];
  nextPageToken: string;
}

interface TaskSummary {
  agent: string;
  id: string;
  context: string;
  state: string;
  changedAt?: string;
  beganAt?: string;
  workingSeconds?: number;
  caller?: string;
  replica?: string;
  version?: string;
  tokens?: Tokens;
}

interface TreeRow extends TaskSummary {
  depth: number;
  isInferred: boolean;
}

interface TaskDetails {
  summary: TaskSummary;
  task: A2aTask | null;
  tree: TreeRow[];
  isTreeCut: boolean;
}

interface A2aTask {
  status?: { message?: { parts?: A2aPart[] } };
  history?: { role?: string; parts?: A2aPart[] }[];
  artifacts?: { name?: string; parts?: A2aPart[] }[];
}

interface A2aPart {
  text?: string;
  data?: unknown;
  filename?: string;
  mediaType?: string;
  url?: string;
}

// The page's own types.

/** In milliseconds since 1970. */
interface TimeSpan {
  from: number;
  to: number;
}

type Measure = Exclude<keyof HistoryPoint, "at" | "isLoadKnown">;

/** The class that gives a text its colour. */
type Tone = "" | "info" | "warn" | "bad";

interface Figure {
  label: string;
  value: string;
  tone?: Tone;
  hint?: string;
}
