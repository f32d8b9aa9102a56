// One agent's panel. Data from the daemon is inserted as text, never as HTML.

import { clock, countChart, curveChart, curveData, loadChart } from "./charts.js";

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
  #charts;

  /** @param {HTMLElement} parent */
  constructor(parent) {
    const template = /** @type {HTMLTemplateElement} */ (part(document, "#agent"));
    this.#section = parent.appendChild(part(document.importNode(template.content, true), "section"));
    this.#charts = {
      load: loadChart(part(this.#section, ".load")),
      count: countChart(part(this.#section, ".count")),
      curve: curveChart(part(this.#section, ".curve")),
    };
  }

  /** @returns {number} The time of its latest history point. */
  latest() {
    return this.#moments.at(-1)?.at ?? 0;
  }

  /** @param {Summary} agent @param {AgentHistory} history @returns {void} */
  show(agent, { moments, curve }) {
    const latest = this.latest();
    this.#moments.push(...moments.filter(({ at }) => at > latest));
    this.#moments = this.#moments.filter(({ at }) => at > this.latest() - KEPT_SECONDS);
    const column = (/** @type {keyof HistoryPoint} */ field) => this.#moments.map((moment) => moment[field]);
    this.#charts.load.setData([column("at"), column("inflight"), column("refusedPerSecond")]);
    this.#charts.count.setData([column("at"), column("readyReplicas"), column("desiredReplicas")]);
    this.#charts.curve.setData(curveData(agent, curve));

    const at = (/** @type {string} */ selector) => part(this.#section, selector);
    at("h2").textContent = agent.name;
    at(".reason").textContent = `${agent.readyReplicas} of ${agent.desiredReplicas} ready: ${agent.reason}`;
    at(".knee").textContent = `One replica's calls a second, by its load. ${kneeInWords(agent)}`;
    const replicas = agent.replicas.map(({ name, inflight, description }) =>
      row(name, meter(inflight, agent.knee), inflight.toFixed(1), description),
    );
    at(".replicas").replaceChildren(...replicas);
    const decisions = agent.decisions.slice(0, DECISIONS).map(({ at, from, to, reason }) =>
      row(clock(at), `${from} → ${to}`, reason),
    );
    at(".decisions").replaceChildren(...decisions);
  }

  /** @returns {void} */
  remove() {
    Object.values(this.#charts).forEach((chart) => chart.destroy());
    this.#section.remove();
  }
}

/** @param {Summary} agent @returns {string} */
function kneeInWords({ knee, kneeAtLeast, confidence }) {
  return kneeAtLeast === null
    ? `Knee ${knee.toFixed(1)}, ${Math.round(confidence * 100)}% sure`
    : `No slowing up to ${kneeAtLeast.toFixed(0)}`;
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
