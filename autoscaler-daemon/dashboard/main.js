// Polls the daemon for the overview of its set, and shows it.

import { Panel, part } from "./agent.js";
import { drawGraph, inCallOrder } from "./graph.js";

// Relative, so that it works behind a proxy that adds a prefix.
const AGENTS = "api/v1/agentdeploys";
const PERIOD_MS = 1000;
const TIMEOUT_MS = 5000;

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
  const { set, namespace, agentdeploys } = await get(AGENTS);
  document.title = `${set} · kynomesh`;
  part(document, "#set").textContent = `${namespace} / ${set}`;
  drawGraph(part(document, "#graph"), agentdeploys);

  for (const [name, panel] of panels) {
    if (agentdeploys.some((agent) => agent.name === name)) continue;
    panel.remove();
    panels.delete(name);
  }
  const updates = inCallOrder(agentdeploys).map(async (agent) => {
    const panel = panels.get(agent.name) ?? new Panel(part(document, "#agents"));
    panels.set(agent.name, panel);
    const path = `${AGENTS}/${encodeURIComponent(agent.name)}/history?after=${panel.latest()}`;
    panel.show(agent, await get(path));
  });
  await Promise.all(updates);
}

const errorBanner = part(document, "#trouble");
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
