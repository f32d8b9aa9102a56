// Polls the daemon for the overview of its set, and shows it.

import { Panel } from "./agent.js";
import { clock } from "./charts.js";
import { getOverview, hasToken } from "./daemon.js";
import { part, setText } from "./dom.js";
import { drawGraph, inCallOrder } from "./graph.js";
import { journalTrouble, showJournal } from "./journal.js";
import { headline, isInTrouble } from "./verdict.js";

const PERIOD_MS = 1000;
// A set with no more agents than this begins with all its charts open.
const FEW_AGENTS = 4;

/** @type {Map<string, Panel>} */
const panels = new Map();

/** @returns {Promise<void>} */
async function refresh() {
  const overview = await getOverview();
  const { set, namespace, agentdeploys, journal } = overview;
  document.title = `${set} · kynomesh`;
  setText(part(document, "#set"), `${namespace} / ${set}`);
  const line = part(document, "#headline");
  setText(line, `${headline(agentdeploys)} ${journalTrouble(journal)}`.trim());
  line.classList.toggle("bad", agentdeploys.some(isInTrouble) || journalTrouble(journal) !== "");
  part(document, "nav").hidden = !journal || !hasToken();
  showJournal(part(document, "#journal"), journal);
  part(document, "#calls").hidden = !drawGraph(part(document, "#graph"), agentdeploys, part(document, "#agents").clientWidth);

  for (const [name, panel] of panels) {
    if (agentdeploys.some((agent) => agent.name === name)) continue;
    panel.remove();
    panels.delete(name);
  }
  // Those in trouble keep the daemon's order, which has a cause before its effects.
  const agents = [...agentdeploys.filter(isInTrouble), ...inCallOrder(agentdeploys).filter((it) => !isInTrouble(it))];
  const updates = agents.map((agent, place) => {
    const panel = panels.get(agent.name) ?? new Panel(agents.length <= FEW_AGENTS);
    panels.set(agent.name, panel);
    panel.moveTo(part(document, "#agents"), place);
    return panel.show(agent, overview);
  });
  await Promise.all(updates);
}

const staleBanner = part(document, "#stale");
let age = "there is nothing to show yet";
for (;;) {
  try {
    if (!document.hidden) {
      await refresh();
      age = `this is out of date. It is from ${clock(Date.now() / 1000)}`;
      staleBanner.hidden = true;
    }
  } catch (error) {
    const cause = error instanceof Error ? error.message : error;
    setText(staleBanner, `The daemon does not answer (${cause}), so ${age}.`);
    staleBanner.hidden = false;
  }
  await new Promise((resolve) => setTimeout(resolve, PERIOD_MS));
}
