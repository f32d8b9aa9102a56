// The set as a graph: each agent is drawn one column after its first caller, or below it if space is short.

import { isAsleep, isInTrouble, verdictWord } from "./verdict.js";

const [WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN] = [210, 46, 80, 12, 4];
const LONGEST_NAME = 24;
// A larger graph would be a tangle. Each panel lists its agent's peers anyway.
const MAX_NODES = 8;

/** @param {Summary[]} agents @returns {string[][]} The names in each column, external agents too. */
function columnsOf(agents) {
  const columns = [];
  const placed = new Set();
  let next = agents.filter((agent) => agent.isEntry).map((agent) => agent.name);
  while (next.length > 0) {
    columns.push(next);
    next.forEach((name) => placed.add(name));
    const peers = agents.filter((agent) => next.includes(agent.name)).flatMap((agent) => agent.peers);
    next = [...new Set(peers.map((peer) => peer.name))].filter((name) => !placed.has(name));
  }
  const uncalled = agents.map((agent) => agent.name).filter((name) => !placed.has(name));
  return uncalled.length > 0 ? [...columns, uncalled] : columns;
}

/** @param {Summary[]} agents @returns {Summary[]} */
export function inCallOrder(agents) {
  return columnsOf(agents).flat().flatMap((name) => agents.filter((agent) => agent.name === name));
}

/**
 * @param {Element} svg @param {Summary[]} agents @param {number} maxWidth
 * @returns {boolean} Whether there is a graph to show.
 */
export function drawGraph(svg, agents, maxWidth) {
  const byDepth = columnsOf(agents);
  if (byDepth.flat().length < 2 || byDepth.flat().length > MAX_NODES) return false;
  const columns = byDepth.length * (WIDTH + GAP_X) > maxWidth ? [byDepth.flat()] : byDepth;
  const rows = Math.max(1, ...columns.map((names) => names.length));
  const places = new Map(
    columns.flatMap((names, column) =>
      names.map((name, row) => {
        const y = (row + (rows - names.length) / 2) * (HEIGHT + GAP_Y);
        return [name, { x: MARGIN + column * (WIDTH + GAP_X), y: MARGIN + y }];
      }),
    ),
  );
  const edges = agents.flatMap(({ name, peers }) =>
    peers.flatMap((peer) => {
      const [from, to] = [places.get(name), places.get(peer.name)];
      return from && to ? [shape("path", { d: edge(from, to) })] : [];
    }),
  );
  const strayEdges = agents.flatMap(({ name, callers }) =>
    callers.flatMap((caller) => {
      const [from, to] = [places.get(caller.name.replace(/^agent:/, "")), places.get(name)];
      const title = shape("title", {}, `${caller.name} calls ${name}, which is not in the pattern`);
      const isStray = caller.name.startsWith("agent:") && !caller.isInPattern;
      return isStray && from && to ? [shape("path", { class: "stray", d: edge(from, to) }, title)] : [];
    }),
  );
  const nodes = [...places].map(([name, place]) => node(name, place, agents.find((it) => it.name === name)));
  const arrow = shape(
    "marker",
    { id: "arrow", markerWidth: 8, markerHeight: 8, refX: 8, refY: 4, orient: "auto" },
    shape("path", { d: "M0 0L8 4L0 8z" }),
  );
  const width = Math.max(1, columns.length) * (WIDTH + GAP_X);
  const height = rows * (HEIGHT + GAP_Y) - GAP_Y + 2 * MARGIN;
  svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  svg.setAttribute("width", `${width}`);
  svg.replaceChildren(arrow, ...edges, ...strayEdges, ...nodes);
  return true;
}

/** @typedef {{x: number, y: number}} Place */

/** @param {Place} from @param {Place} to @returns {string} Within a column, it loops on the right. */
function edge(from, to) {
  const leaves = to.x < from.x ? { x: from.x, way: -1 } : { x: from.x + WIDTH, way: 1 };
  const arrives = to.x > from.x ? { x: to.x, way: -1 } : { x: to.x + WIDTH, way: 1 };
  const [y0, y1, bend] = [from.y + HEIGHT / 2, to.y + HEIGHT / 2, GAP_X / 2];
  return `M${leaves.x} ${y0}C${leaves.x + leaves.way * bend} ${y0} ${arrives.x + arrives.way * bend} ${y1} ${arrives.x} ${y1}`;
}

/** @param {string} name @param {Place} place @param {Summary | undefined} agent @returns {SVGElement} */
function node(name, { x, y }, agent) {
  const kind = !agent ? "external" : isInTrouble(agent) ? "trouble" : agent.isEntry ? "entry" : "";
  const load = agent && (isAsleep(agent) ? "asleep" : `${agent.inflight.toFixed(1)} in flight`);
  const facts = agent ? `${verdictWord(agent)} · ${load}` : "external";
  const short = name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME - 1)}…` : name;
  return shape(
    "g",
    { class: kind, transform: `translate(${x} ${y})` },
    shape("title", {}, name),
    shape("rect", { width: WIDTH, height: HEIGHT, rx: 8 }),
    shape("text", { x: WIDTH / 2, y: 19 }, short),
    shape("text", { x: WIDTH / 2, y: 36 }, facts),
  );
}

/**
 * @param {string} tag @param {Record<string, string | number>} attributes
 * @param {...(string | Node)} children @returns {SVGElement}
 */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  Object.entries(attributes).forEach(([name, value]) => element.setAttribute(name, `${value}`));
  element.append(...children);
  return element;
}
