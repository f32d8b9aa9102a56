// One agent's panel. Data from the daemon is inserted as text, never as HTML.

import { clock, countChart, curveChart, curveData, loadChart } from "./charts.js";
import { figures, isInTrouble, verdictWord } from "./verdict.js";

const KEPT_SECONDS = 900;
const DECISIONS = 5;

/** @param {ParentNode} parent @param {string} selector @returns {HTMLElement} */
export function part(parent, selector) {
  return /** @type {HTMLElement} */ (parent.querySelector(selector));
}

export class Panel {
  /** @type {HistoryPoint[]} */
  #moments = [];
  #section;
  /** @type {Record<"load" | "count" | "curve", import("uplot")> | undefined} Made when first shown. */
  #charts;

  /** @param {boolean} isOpen */
  constructor(isOpen) {
    const template = /** @type {HTMLTemplateElement} */ (part(document, "#agent"));
    this.#section = part(document.importNode(template.content, true), "section");
    part(this.#section, "details").toggleAttribute("open", isOpen);
  }

  /** @returns {boolean} */
  isOpen() {
    return part(this.#section, "details").hasAttribute("open");
  }

  /** @param {HTMLElement} parent @param {number} place @returns {void} */
  moveTo(parent, place) {
    if (parent.children[place] === this.#section) return;
    // An element that is moved loses the keyboard's focus.
    const focused = /** @type {HTMLElement | null} */ (document.activeElement);
    parent.insertBefore(this.#section, parent.children[place] ?? null);
    focused?.focus({ preventScroll: true });
  }

  /** @returns {number} The time of its latest history point. */
  latest() {
    return this.#moments.at(-1)?.at ?? 0;
  }

  /** @param {Summary} agent @param {AgentHistory} history @returns {void} */
  draw(agent, { moments, curve }) {
    this.#charts ??= {
      load: loadChart(part(this.#section, ".load")),
      count: countChart(part(this.#section, ".count")),
      curve: curveChart(part(this.#section, ".curve")),
    };
    const latest = this.latest();
    this.#moments.push(...moments.filter(({ at }) => at > latest));
    this.#moments = this.#moments.filter(({ at }) => at > this.latest() - KEPT_SECONDS);
    const column = (/** @type {keyof HistoryPoint} */ field) => this.#moments.map((moment) => moment[field]);
    this.#charts.load.setData([column("at"), column("inflight"), column("waiting"), column("refusedPerSecond")]);
    this.#charts.count.setData([column("at"), column("readyReplicas"), column("desiredReplicas")]);
    this.#charts.curve.setData(curveData(agent, curve));
  }

  /** @param {Summary} agent @returns {void} */
  show(agent) {
    const at = (/** @type {string} */ selector) => part(this.#section, selector);
    this.#section.classList.toggle("trouble", isInTrouble(agent));
    at("h2").textContent = agent.name;
    at(".verdict").textContent = verdictWord(agent);
    at(".cause").textContent = agent.verdict.state === "Healthy" ? "" : agent.verdict.cause;
    at(".figures").replaceChildren(...figures(agent).map(figure));
    const peers = agent.peers.map((peer) => peer.name).join(", ");
    at(".peers").textContent = `${agent.isEntry ? "It is the entry. " : ""}${peers && `It may call ${peers}.`}`;
    at(".reason").textContent = `${agent.readyReplicas} of ${agent.desiredReplicas} ready: ${agent.reason}`;
    at(".knee").textContent = `One replica's calls a second, by its load. ${kneeInWords(agent)}`;
    const replicas = agent.replicas.map(({ name, inflight, description }) =>
      row(name, meter(inflight, agent.knee), inflight.toFixed(1), description),
    );
    at(".replicas").replaceChildren(...replicas);
    at(".callers").replaceChildren(...agent.callers.map(callerRow));
    at("table:has(.callers)").hidden = agent.callers.length === 0;
    const decisions = agent.decisions.slice(0, DECISIONS).map(({ at, from, to, reason }) =>
      row(clock(at), `${from} → ${to}`, reason),
    );
    at(".decisions").replaceChildren(...decisions);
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
    ? `Knee ${knee.toFixed(1)}, ${Math.round(confidence * 100)}% sure`
    : `No slowing up to ${kneeAtLeast.toFixed(0)}`;
}

/** @param {{label: string, value: string, isBad?: boolean}} fact @returns {HTMLElement} */
export function figure({ label, value, isBad }) {
  const span = Object.assign(document.createElement("span"), { className: isBad ? "bad" : "" });
  span.append(Object.assign(document.createElement("b"), { textContent: value }), ` ${label}`);
  return span;
}

/** @param {...(string | Node)} cells @returns {HTMLTableRowElement} */
function row(...cells) {
  const tr = document.createElement("tr");
  cells.forEach((cell) => tr.insertCell().append(cell));
  return tr;
}

/** @param {number} value @param {number} knee @returns {HTMLMeterElement} */
function meter(value, knee) {
  return Object.assign(document.createElement("meter"), { max: knee, high: 0.95 * knee, optimum: 0, value });
}

/** @param {CallerTraffic} caller @returns {HTMLElement} */
function callerRow({ name, isInPattern, requestsPerSecond, deniedPerSecond, denied, audited }) {
  const facts = [
    isInPattern ? "in the pattern" : "not in the pattern",
    denied > 0 ? `${denied} denied, now ${deniedPerSecond.toFixed(1)}/s` : "",
    audited > 0 ? `${audited} would be denied` : "",
  ];
  return row(name, `${requestsPerSecond.toFixed(1)}/s`, facts.filter(Boolean).join("; "));
}
