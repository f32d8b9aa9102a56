// An agent's verdict and its main figures, in words.

/** @param {Summary} agent @returns {boolean} */
export function isInTrouble({ verdict }) {
  return !["Healthy", "Starting"].includes(verdict.state);
}

/** @param {Summary} agent @returns {string} As `kynomesh status` writes it. */
export function verdictWord({ verdict }) {
  return verdict.state.replace(/(?<=.)[A-Z]/g, " $&").toLowerCase();
}

/** @param {Summary[]} agents @returns {string} */
export function headline(agents) {
  const count = agents.filter(isInTrouble).length;
  if (agents.length === 0) return "The daemon has yet to find the set's agents.";
  return count === 0 ? "No agent is in trouble." : `${count} of ${agents.length} agents in trouble.`;
}

/** @param {Summary} agent @returns {{label: string, value: string, isBad?: boolean}[]} */
export function figures(agent) {
  const { inflight, waiting, waitSeconds, refusedPerSecond, recentCalls: calls, readyReplicas, desiredReplicas } = agent;
  const failed = Math.round(100 * (calls?.failureRatio ?? 0));
  return [
    { label: "in flight", value: inflight.toFixed(1) },
    { label: waitSeconds === null ? "waiting" : `waiting, for ${duration(waitSeconds)}`, value: `${waiting}` },
    { label: "refused", value: `${Math.ceil(refusedPerSecond)}/s`, isBad: refusedPerSecond > 0 },
    { label: "failed", value: calls ? `${failed}%` : "–", isBad: failed > 0 },
    { label: "p50", value: calls ? duration(calls.medianSeconds) : "–" },
    { label: "p95", value: calls ? duration(calls.p95Seconds) : "–" },
    { label: "replicas", value: `${readyReplicas}/${desiredReplicas}` },
  ];
}

/** @param {number} seconds @returns {string} */
export function duration(seconds) {
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}
