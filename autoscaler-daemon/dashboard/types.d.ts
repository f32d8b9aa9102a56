// What the daemon's routes answer, as far as the dashboard reads it.

interface Overview {
  set: string;
  namespace: string;
  at: number;
  agentdeploys: Summary[];
}

interface Summary {
  name: string;
  isEntry: boolean;
  peers: { name: string }[];
  inflight: number;
  refusedPerSecond: number;
  knee: number;
  kneeAtLeast: number | null;
  confidence: number;
  readyReplicas: number;
  desiredReplicas: number;
  reason: string;
  replicas: { name: string; inflight: number; state: string }[];
  decisions: { at: number; from: number; to: number; reason: string }[];
}

interface Moment {
  at: number;
  inflight: number;
  refusedPerSecond: number;
  readyReplicas: number;
  desiredReplicas: number;
}

interface Curve {
  usualSeconds: number | null;
  measured: [number, number][];
}

interface AgentHistory {
  moments: Moment[];
  curve: Curve | null;
}
