// An agent's verdict and its main figures, in words.

/** @param {Summary} agent @returns {boolean} */
export function isInTrouble({ verdict }) {
  return !["Healthy", "Starting"].includes(verdict.state);
}

/** @param {Summary} agent @returns {boolean} With no autoscaler, nothing would wake it. */
export function isAsleep({ desiredReplicas, readyReplicas, waiting, maxReplicas }) {
  return desiredReplicas + readyReplicas + waiting === 0 && maxReplicas !== null;
}

/** @param {Summary} agent @returns {boolean} */
export function isWaking({ readyReplicas, waiting }) {
  return readyReplicas === 0 && waiting > 0;
}

/** @param {string} name Such as `RolledBack`. @returns {string} As `kynomesh status` writes it. */
export function inWords(name) {
  return name.replace(/(?<=.)[A-Z]/g, " $&").toLowerCase();
}

/** @param {Summary} agent @returns {string} */
export function verdictWord({ verdict }) {
  return inWords(verdict.state);
}

/** @param {Summary[]} agents In the daemon's order, which has the cause first. @returns {string} */
export function headline(agents) {
  const troubled = agents.filter(isInTrouble);
  if (agents.length === 0) return "The daemon has yet to find the set's agents.";
  if (troubled.length === 0) return "No agent is in trouble.";
  const count = agents.length > 1 ? ` ${troubled.length} of ${agents.length} agents in trouble.` : "";
  return `${troubled[0].name} is ${verdictWord(troubled[0])}.${count}`;
}

/** @param {Summary} agent @returns {Figure[]} */
export function figures({ inflight, waiting, refusedPerSecond, recentCalls: calls, readyReplicas, desiredReplicas }) {
  const failed = Math.round(100 * (calls?.failureRatio ?? 0));
  return [
    { label: "in flight", value: inflight.toFixed(1) },
    { label: "waiting", value: `${waiting}`, tone: waiting > 0 ? "warn" : "" },
    { label: "refused", value: `${Math.ceil(refusedPerSecond)}/s`, tone: refusedPerSecond > 0 ? "bad" : "" },
    { label: "failed", value: calls ? `${failed}%` : "–", tone: failed > 0 ? "bad" : "" },
    { label: "p50", value: duration(calls?.medianSeconds), hint: "Half of the recent calls took longer" },
    { label: "p95", value: duration(calls?.p95Seconds), hint: "One in twenty recent calls took longer" },
    { label: "replicas", value: `${readyReplicas}/${desiredReplicas}`, hint: "Ready, and desired" },
  ];
}

/** @param {number | null | undefined} seconds @returns {string} */
export function duration(seconds) {
  if (typeof seconds !== "number") return "–";
  if (seconds >= 600) return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}
