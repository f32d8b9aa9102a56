// What is unusual about an agent, in labels that show even while its panel is closed.

import { isOnTrial, percentServed, rolloutState } from "./rollout.js";
import { duration, isAsleep, isWaking } from "./verdict.js";

/** @typedef {{text: string, tone: Tone}} Note */

/** @param {Summary} agent @returns {Note[]} */
export function notes(agent) {
  const { rollout, waiting, waitSeconds, callers, overdueSends, oldestSendSeconds } = agent;
  const total = (/** @type {"denied" | "deniedPerSecond" | "audited"} */ field) =>
    callers.reduce((sum, caller) => sum + caller[field], 0);
  const [denied, deniedPerSecond, audited] = [total("denied"), total("deniedPerSecond"), total("audited")];
  const cordoned = agent.replicas.filter(({ state }) => state === "cordoned").length;
  const unserved = agent.unserved.reduce((sum, { recent }) => sum + recent, 0);
  const oldest = oldestSendSeconds < 120 ? `${oldestSendSeconds} s` : `${Math.floor(oldestSendSeconds / 60)} min`;
  const waited = waitSeconds === null ? "" : `; the last waited ${duration(waitSeconds)}`;
  /** @type {[unknown, Tone, string][]} */
  const all = [
    [isAsleep(agent), "info", "Asleep: the next call wakes it"],
    [rollout && isOnTrial(rollout), "info", rollout ? `Rollout: ${rolloutState(rollout)}, at ${percentServed(rollout)}%` : ""],
    [isWaking(agent), "warn", `${counted(waiting, "call")} waiting for it to start`],
    [!isWaking(agent) && (waiting || waited), "warn", `${counted(waiting, "call")} in the queue${waited}`],
    [overdueSends, "bad", `${counted(overdueSends, "call")} overdue, the oldest running for over ${oldest}`],
    [!overdueSends && oldestSendSeconds >= 60, "", `The oldest call has run for over ${oldest}`],
    [unserved, "warn", `${counted(unserved, "call")} unserved in 5 min`],
    [deniedPerSecond, "bad", `${counted(denied, "call")} denied, now ${deniedPerSecond.toFixed(1)}/s`],
    [denied && !deniedPerSecond, "", `${counted(denied, "call")} denied earlier`],
    [audited, "warn", `${counted(audited, "call")} would be denied`],
    [cordoned, "", `${counted(cordoned, "replica")} cordoned`],
  ];
  return all.filter(([applies]) => applies).map(([, tone, text]) => ({ tone, text }));
}

/** @param {number} count @param {string} noun @returns {string} */
function counted(count, noun) {
  return `${count} ${noun}${count === 1 ? "" : "s"}`;
}
