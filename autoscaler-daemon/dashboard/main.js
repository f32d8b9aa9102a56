// Polls the daemon for the overview of its set, and shows it.

import { Panel, part } from "./agent.js";
import { drawGraph, inCallOrder } from "./graph.js";
import { journalTrouble, showJournal } from "./journal.js";
import { headline, isInTrouble } from "./verdict.js";

// Relative, so that it works behind a proxy that adds a prefix.
const AGENTS = "api/v1/agentdeploys";
const PERIOD_MS = 1000;
const TIMEOUT_MS = 5000;
// A set with no more agents than this begins with all its charts open.
const FEW_AGENTS = 4;

/** @type {Map<string, Panel>} */
const panels = new Map();

/** @param {string} path @returns {Promise<any>} */
async function get(path) {
  const answer = await fetch(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });
  if (!answer.ok) throw new Error(`it answered ${answer.status}`);
  return answer.json();
}

/** @returns {Promise<void>} */
async function refresh() {
  /** @type {Overview} */
  const { set, namespace, agentdeploys, journal } = await get(AGENTS);
  document.title = `${set} · kynomesh`;
  part(document, "#set").textContent = `${namespace} / ${set}`;
  // A screen reader speaks this line whenever it is set.
  const [line, text] = [part(document, "#headline"), `${headline(agentdeploys)} ${journalTrouble(journal)}`.trim()];
  if (line.textContent !== text) line.textContent = text;
  line.classList.toggle("bad", agentdeploys.some(isInTrouble) || journalTrouble(journal) !== "");
  showJournal(part(document, "#journal"), journal);
  part(document, "#calls").hidden = !drawGraph(part(document, "#graph"), agentdeploys);

  for (const [name, panel] of panels) {
    if (agentdeploys.some((agent) => agent.name === name)) continue;
    panel.remove();
    panels.delete(name);
  }
  const agents = inCallOrder(agentdeploys).sort((a, b) => Number(isInTrouble(b)) - Number(isInTrouble(a)));
  const updates = agents.map(async (agent, place) => {
    const panel = panels.get(agent.name) ?? new Panel(agents.length <= FEW_AGENTS);
    panels.set(agent.name, panel);
    panel.moveTo(part(document, "#agents"), place);
    panel.show(agent);
    if (!panel.isOpen()) return;
    panel.draw(agent, await get(`${AGENTS}/${encodeURIComponent(agent.name)}/history?after=${panel.latest()}`));
  });
  await Promise.all(updates);
}

const errorBanner = part(document, "#stale");
for (;;) {
  try {
    if (!document.hidden) await refresh();
    errorBanner.hidden = true;
  } catch (error) {
    errorBanner.textContent = `The daemon does not answer, so this is out of date. ${error}`;
    errorBanner.hidden = false;
  }
  await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
}
