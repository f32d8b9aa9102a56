// How the set's journal stands.

import { element, figure, part } from "./dom.js";
import { duration } from "./verdict.js";

/** @param {JournalSummary | null} journal @returns {string} A sentence, or nothing if it is fine. */
export function journalTrouble(journal) {
  const isFine = !journal || ["Healthy", "Starting"].includes(journal.state);
  return isFine ? "" : `The journal is ${journal.state.toLowerCase()}.`;
}

/** @param {HTMLElement} box @param {JournalSummary | null} journal @returns {void} */
export function showJournal(box, journal) {
  box.hidden = !journal;
  if (!journal) return;
  box.classList.toggle("trouble", journalTrouble(journal) !== "");
  part(box, ".verdict").textContent = journal.state.toLowerCase();
  part(box, ".cause").textContent = journal.cause;
  part(box, ".figures").replaceChildren(...figures(journal).map(figure));
  part(box, "ul").replaceChildren(...journal.warnings.map((warning) => element("li", "", warning)));
}

/** @param {JournalSummary} journal @returns {Figure[]} */
function figures({ sizeBytes, maxBytes, agents }) {
  const sum = (/** @type {(agent: AgentRecords) => number} */ of) => agents.reduce((all, it) => all + of(it), 0);
  const lost = sum((it) => it.replicaLost + it.holdExpired);
  const dropped = sum((it) => it.droppedByBrokers + it.droppedByJournal);
  const lag = { label: "lag", value: duration(Math.max(0, ...agents.map((it) => it.lagSeconds))) };
  if (sizeBytes === null || maxBytes === null) return [lag];
  return [
    { label: "tasks", value: `${sum((it) => it.tasks)}` },
    { label: "unfinished", value: `${sum((it) => it.unfinished)}` },
    { label: `of ${bytes(maxBytes)}`, value: bytes(sizeBytes) },
    lag,
    { label: "lost", value: `${lost}`, tone: lost > 0 ? "bad" : "" },
    { label: "dropped", value: `${dropped}`, tone: dropped > 0 ? "bad" : "" },
  ];
}

/** @param {number} count @returns {string} In the units of `maxSize`. */
function bytes(count) {
  return count < 2 ** 30 ? `${(count / 2 ** 20).toFixed(1)}Mi` : `${(count / 2 ** 30).toFixed(1)}Gi`;
}
