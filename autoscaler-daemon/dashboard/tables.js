// The tables of a panel: the agent's unserved calls, its replicas, its callers, the changes of its replica count, and its usage.

import { clock } from "./charts.js";
import { part, row } from "./dom.js";
import { tokensInWords } from "./task.js";
import { duration } from "./verdict.js";

const DECISIONS = 5;

/** @param {HTMLElement} panel @param {Summary} agent @param {JournalSummary | null} journal @returns {void} */
export function showTables(panel, agent, journal) {
  const usage = journal?.usage.filter((it) => it.agent === agent.name) ?? [];
  part(panel, ".usage").replaceChildren(...usage.map(usageRow));
  part(panel, "table:has(.usage)").hidden = usage.length === 0;
  const unserved = agent.unserved.filter(({ recent }) => recent > 0);
  part(panel, ".unserved").replaceChildren(
    ...unserved.map(({ recent, description, reason }) => row(`${recent}`, `${description} (${reason})`)),
  );
  part(panel, "table:has(.unserved)").hidden = unserved.length === 0;
  part(panel, ".replicas").replaceChildren(...replicaRows(agent));
  part(panel, ".callers").replaceChildren(...agent.callers.map(callerRow));
  part(panel, "table:has(.callers)").hidden = agent.callers.length === 0;
  const decisions = agent.decisions.slice(0, DECISIONS);
  part(panel, ".decisions").replaceChildren(
    ...decisions.map(({ at, from, to, reason }) => row(clock(at), `${from} → ${to}`, reason)),
  );
}

/** @param {Summary} agent @returns {HTMLElement[]} */
function replicaRows({ replicas, knee }) {
  const hasTwoVersions = replicas.some(({ version }) => version !== replicas[0].version);
  return replicas.map(({ name, inflight, description, version }) => {
    const meter = Object.assign(document.createElement("meter"), { max: knee, high: 0.95 * knee, optimum: 0, value: inflight });
    return row(name, meter, inflight.toFixed(1), hasTwoVersions && version ? `${description}; version ${version}` : description);
  });
}

/** @param {CallerTraffic} caller @returns {HTMLElement} */
function callerRow({ name, isInPattern, requestsPerSecond, deniedPerSecond, denied, audited }) {
  const facts = [
    isInPattern ? "in the pattern" : "not in the pattern",
    denied > 0 ? `${denied} denied, now ${deniedPerSecond.toFixed(1)}/s` : "",
    audited > 0 ? `${audited} would be denied` : "",
  ];
  const made = row(name, `${requestsPerSecond.toFixed(1)}/s`, facts.filter(Boolean).join("; "));
  made.classList.toggle("bad", deniedPerSecond > 0);
  return made;
}

/** @param {Usage} usage @returns {HTMLElement} */
function usageRow({ version, caller, tasks, workingSeconds, tokens }) {
  const used = tokens ? `tokens: ${tokensInWords(tokens)}` : "no tokens reported";
  return row(`version ${version}`, caller, `tasks: ${tasks}`, `worked: ${duration(workingSeconds)}`, used);
}
