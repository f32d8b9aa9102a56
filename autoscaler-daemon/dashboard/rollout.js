// An agent's latest rollout: how it stands and why, and the two versions side by side.

import { element, part, setText } from "./dom.js";
import { duration, inWords } from "./verdict.js";

/** @param {Rollout} rollout @returns {boolean} */
export function isStopped({ phase }) {
  return ["Halted", "RolledBack"].includes(phase);
}

/** @param {Rollout} rollout @returns {boolean} */
export function isOnTrial({ phase }) {
  return ["Starting", "Observing"].includes(phase);
}

/** @param {Rollout} rollout @returns {string} Such as "observing, step 1 of 3". */
export function rolloutState({ phase, step, steps }) {
  return steps > 1 && step > 0 ? `${inWords(phase)}, step ${step} of ${steps}` : inWords(phase);
}

/** @param {Rollout} rollout @returns {number} The new version's share, of which it gets none while it starts. */
export function percentServed(rollout) {
  return isOnTrial(rollout) && rollout.new.replicas === 0 ? 0 : rollout.percent;
}

/** @param {HTMLElement} box @param {Summary} agent @param {Overview} overview @returns {void} */
export function showRollout(box, { name, rollout }, { isLocal, namespace, set }) {
  box.hidden = !rollout;
  if (!rollout) return;
  // It opens at each change that needs a look, and only the user closes it.
  const stage = `${rollout.revision} ${rollout.phase}`;
  if (box.dataset.stage !== stage && (isOnTrial(rollout) || isStopped(rollout))) box.toggleAttribute("open", true);
  box.dataset.stage = stage;
  box.classList.toggle("stopped", isStopped(rollout));
  setText(part(box, ".state"), `Rollout of version ${rollout.new.version}: ${rolloutState(rollout)}`);
  setText(part(box, ".why"), rollout.reason);
  setText(part(box, ".old"), `Old: ${rollout.old.version || "none"}`);
  setText(part(box, ".new"), `New: ${rollout.new.version}`);
  const percent = percentServed(rollout);
  const [old, candidate] = [column(rollout.old, 100 - percent), column(rollout.new, percent)];
  const rows = Object.keys(old).map((label) => {
    const head = Object.assign(element("th", "", label), { scope: "row" });
    return element("tr", "", head, element("td", "", old[label]), element("td", "", candidate[label]));
  });
  part(box, "tbody").replaceChildren(...rows);
  part(box, ".orders").hidden = !isOnTrial(rollout);
  const target = isLocal ? `${name} --local` : `${name} -n ${namespace} --set ${set}`;
  setText(part(box, ".promote"), `kynomesh rollout promote ${target}`);
  setText(part(box, ".abort"), `kynomesh rollout abort ${target}`);
}

/** @param {VersionFigures} version @param {number} percent @returns {Record<string, string>} By the row's label. */
function column({ replicas, calls, failedCalls, medianSeconds, p95Seconds }, percent) {
  return {
    "New conversations": `${percent}%`,
    "Ready replicas": `${replicas}`,
    Calls: `${calls}`,
    Failed: calls > 0 ? `${failedCalls} (${((100 * failedCalls) / calls).toFixed(1)}%)` : "–",
    "Duration, p50": duration(medianSeconds),
    "Duration, p95": duration(p95Seconds),
  };
}
