// A task's facts, as each view shows them.

import { element } from "./dom.js";

/** @param {TaskSummary} task @returns {string} */
export function taskLink({ agent, id }) {
  return `#${new URLSearchParams({ agent, id })}`;
}

/** @param {TaskSummary} task @returns {Tone} */
export function toneOf({ state }) {
  if (["failed", "rejected"].includes(state)) return "bad";
  if (["canceled", "input-required", "auth-required"].includes(state)) return "warn";
  return state === "completed" ? "" : "info";
}

/** @param {TaskSummary} task @returns {HTMLElement} */
export function stateOf(task) {
  return element("span", toneOf(task), task.state);
}

/** @param {Tokens | null | undefined} tokens @returns {string} An agent that reports none may well have used some. */
export function tokensInWords(tokens) {
  return tokens ? `${tokens.input} in, ${tokens.output} out` : "–";
}
