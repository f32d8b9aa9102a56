// One agent's panel.

import { countChart, curveChart, curveData, loadChart } from "./charts.js";
import { showCrash } from "./crash.js";
import { getHistory } from "./daemon.js";
import { element, figure, part, setText } from "./dom.js";
import { notes } from "./notes.js";
import { showRollout } from "./rollout.js";
import { showTables } from "./tables.js";
import { Timeline } from "./timeline.js";
import { figures, isInTrouble, verdictWord } from "./verdict.js";

export class Panel {
  #timeline = new Timeline();
  #section;
  /** @type {Record<"load" | "count" | "curve", import("uplot")> | undefined} Made when first shown. */
  #charts;

  /** @param {boolean} isOpen */
  constructor(isOpen) {
    const template = /** @type {HTMLTemplateElement} */ (part(document, "#agent"));
    this.#section = part(document.importNode(template.content, true), "section");
    part(this.#section, "details").toggleAttribute("open", isOpen);
  }

  /** @param {HTMLElement} parent @param {number} place @returns {void} */
  moveTo(parent, place) {
    if (parent.children[place] === this.#section) return;
    // An element that is moved loses the keyboard's focus.
    const focused = /** @type {HTMLElement | null} */ (document.activeElement);
    parent.insertBefore(this.#section, parent.children[place] ?? null);
    focused?.focus({ preventScroll: true });
  }

  /** @param {Summary} agent @param {Overview} overview @returns {Promise<void>} */
  async show(agent, overview) {
    const at = (/** @type {string} */ selector) => part(this.#section, selector);
    this.#section.classList.toggle("trouble", isInTrouble(agent));
    setText(at("h2"), agent.name);
    setText(at(".verdict"), verdictWord(agent));
    setText(at(".cause"), agent.verdict.state === "Healthy" ? "" : agent.verdict.cause);
    at(".figures").replaceChildren(...figures(agent).map(figure));
    at(".notes").replaceChildren(...notes(agent).map(({ tone, text }) => element("span", tone, text)));
    const peers = agent.peers.map((peer) => peer.name).join(", ");
    setText(at(".peers"), `${agent.isEntry ? "It is the entry. " : ""}${peers && `It may call ${peers}.`}`);
    setText(at(".reason"), `${agent.readyReplicas} of ${agent.desiredReplicas} ready: ${agent.reason}`);
    setText(at(".knee"), kneeInWords(agent));
    showRollout(at(".rollout"), agent, overview);
    showTables(this.#section, agent, overview.journal);
    if (!at("details").hasAttribute("open")) return;
    await Promise.all([this.#draw(agent), showCrash(at(".crash"), agent, overview)]);
  }

  /** @param {Summary} agent @returns {Promise<void>} */
  async #draw(agent) {
    const { curve } = await this.#timeline.update((after) => getHistory(agent.name, after));
    this.#charts ??= {
      load: loadChart(part(this.#section, ".load")),
      count: countChart(part(this.#section, ".count")),
      curve: curveChart(part(this.#section, ".curve")),
    };
    this.#charts.load.setData(this.#timeline.columns(["inflight", "waiting", "refusedPerSecond"], (it) => it.isLoadKnown));
    this.#charts.count.setData(this.#timeline.columns(["readyReplicas", "desiredReplicas"]));
    this.#charts.curve.setData(curveData(agent, curve));
  }

  /** @returns {void} */
  remove() {
    Object.values(this.#charts ?? {}).forEach((chart) => chart.destroy());
    this.#section.remove();
  }
}

/** @param {Summary} agent @returns {string} */
function kneeInWords({ knee, kneeAtLeast, confidence }) {
  return kneeAtLeast === null
    ? `Here it is ${knee.toFixed(1)}, ${Math.round(confidence * 100)}% sure.`
    : `Here no slowing has been seen up to ${kneeAtLeast.toFixed(0)}, so ${knee.toFixed(0)} is assumed.`;
}
