// An agent's latest crash: its last lines for the operator of `up`, and else where to find them.

import { clock } from "./charts.js";
import { getCrash } from "./daemon.js";
import { part, setText } from "./dom.js";
import { isStopped } from "./rollout.js";

const NEEDS_LINK = "To see its last lines here, open the dashboard's link that `kynomesh up` has printed.";

/** @param {HTMLElement} box @param {Summary} agent @param {Overview} overview @returns {Promise<void>} */
export async function showCrash(box, agent, { isLocal, namespace }) {
  const crash = isLocal ? await relevantCrash(agent) : null;
  const { lastExit } = agent;
  const exit = crash ?? (lastExit && { ...lastExit, at: Date.parse(lastExit.at) / 1000 });
  box.hidden = !exit;
  let [words, text] = [NEEDS_LINK, ""];
  if (crash) {
    [words, text] = [crash.lines.length > 0 ? "Its last lines:" : "It printed nothing.", crash.lines.join("\n")];
  } else if (lastExit && !isLocal) {
    [words, text] = ["This shows its last lines:", logsCommand(lastExit, namespace)];
  }
  const what = exit && `The ${exit.container} process of ${exit.replica} exited with code ${exit.code} at ${clock(exit.at)}.`;
  setText(part(box, "p"), what ? `${what} ${words}` : "");
  const output = part(box, "pre");
  output.hidden = text === "";
  setText(output, text);
}

/**
 * The crash of a replica that has gone matters only if its version's rollout was stopped.
 * @param {Summary} agent @returns {Promise<Crash | null>}
 */
async function relevantCrash({ name, lastExit, rollout }) {
  const stoppedVersion = rollout && isStopped(rollout) ? rollout.new.version : null;
  if (!lastExit && stoppedVersion === null) return null;
  const crash = await getCrash(name);
  return lastExit || crash?.version === stoppedVersion ? crash : null;
}

/** @param {ProcessExit} exit @param {string} namespace @returns {string} */
function logsCommand({ replica, container, restarts }, namespace) {
  return `kubectl logs -n ${namespace} ${replica} -c ${container} --tail=50${restarts > 0 ? " --previous" : ""}`;
}
