// One task with its messages and artifacts, and its request as a timeline across the agents.

import { element, link, part } from "./dom.js";
import { stateOf, taskLink, tokensInWords, toneOf } from "./task.js";
import { duration } from "./verdict.js";

// A tree that is deeper goes on at this depth.
const MAX_INDENT = 12;

/** @param {TaskDetails} details @returns {void} */
export function showRequest({ summary, task, tree, isTreeCut }) {
  const spans = tree.map(spanOf);
  const whole = { from: Math.min(...spans.map((it) => it.from)), to: Math.max(...spans.map((it) => it.to)) };
  part(document, "#timeline").replaceChildren(...tree.map((it) => timelineRow(it, summary, whole)));
  part(document, "#cut").hidden = !isTreeCut;
  part(document, "dl").replaceChildren(...facts(summary));
  part(document, "#contents").replaceChildren(...(task ? contents(task) : ["Its contents cannot be decoded."]));
}

/** @param {TaskSummary} task @returns {TimeSpan} */
function spanOf({ beganAt, changedAt, workingSeconds = 0 }) {
  const from = Date.parse(beganAt ?? changedAt ?? "") || 0;
  return { from, to: Math.max(from + 1000 * workingSeconds, Date.parse(changedAt ?? "") || 0) };
}

/** @param {TreeRow} task @param {TaskSummary} shown @param {TimeSpan} whole @returns {HTMLElement} */
function timelineRow(task, shown, whole) {
  const name = element("span", "", link(taskLink(task), task.agent), task.isInferred ? " (inferred)" : "");
  name.style.paddingLeft = `${Math.min(task.depth, MAX_INDENT)}em`;
  const { from, to } = spanOf(task);
  const share = (/** @type {number} */ time) => `${(99 * time) / Math.max(1, whole.to - whole.from)}%`;
  const bar = element("div", toneOf(task));
  Object.assign(bar.style, { marginLeft: share(from - whole.from), width: share(to - from) });
  const figures = [duration(task.workingSeconds), task.version && `version ${task.version}`, task.tokens && tokensInWords(task.tokens)];
  const words = element("span", "", stateOf(task), " ", element("small", "", figures.filter(Boolean).join(" · ")));
  const made = element("li", "", name, element("div", "track", bar), words);
  made.ariaCurrent = task.agent === shown.agent && task.id === shown.id ? "true" : null;
  return made;
}

/** @param {TaskSummary} task @returns {HTMLElement[]} */
function facts({ id, context, caller, replica, beganAt }) {
  const all = {
    Task: id,
    Context: context && link(`#${new URLSearchParams({ context })}`, context),
    Caller: caller && link(`#${new URLSearchParams({ caller })}`, caller),
    Replica: replica,
    Began: beganAt && new Date(beganAt).toLocaleString(),
  };
  return Object.entries(all).flatMap(([name, value]) => (value ? [element("dt", "", name), element("dd", "", value)] : []));
}

/** @param {A2aTask} task @returns {HTMLElement[]} */
function contents({ history = [], artifacts = [], status }) {
  return [
    ...history.map(({ role, parts }) => quoted(role === "ROLE_USER" ? "The caller" : "The agent", parts)),
    ...artifacts.map(({ name, parts }) => quoted(`Artifact ${name ?? ""}`, parts)),
    ...(status?.message ? [quoted("Status", status.message.parts)] : []),
  ];
}

/** @param {string} title @param {A2aPart[]} [parts] @returns {HTMLElement} */
function quoted(title, parts = []) {
  const text = Object.assign(element("pre", "", parts.map(textOf).join("").trim()), { tabIndex: 0 });
  return element("figure", "", element("figcaption", "", title), text);
}

/** @param {A2aPart} part @returns {string} A file is only named. The page neither loads nor links it. */
function textOf({ text, data, filename, mediaType, url }) {
  if (text !== undefined) return text;
  if (data !== undefined) return `\n${JSON.stringify(data, null, 2)}\n`;
  return `\n[file: ${[filename, mediaType, url].filter(Boolean).join(", ")}]\n`;
}
