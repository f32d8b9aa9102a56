// The fields of the daemon's JSON replies that the dashboard reads.

interface Overview {
  set: string;
  namespace: string;
  at: number;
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
  reason: string;
  replicas: { name: string; inflight: number; description: string }[];
  decisions: { at: number; from: number; to: number; reason: string }[];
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
  moments: HistoryPoint[];
  curve: Curve | null;
}
