// The three charts of a panel.

/** @typedef {import("uplot")} Chart */
/** @typedef {import("uplot").Series} Series */

const HEIGHT = 130;
const [BLUE, RED, AMBER, GREY] = ["#3b82f6", "#e5484d", "#d97706", "#808a99"];
const AXIS = { stroke: GREY, grid: { stroke: `${GREY}30`, width: 1 }, ticks: { show: false } };
const NO_POINTS = { show: false };
// A band across the time of which nothing is known.
const GAPS = { label: "no data", scale: "gap", width: 0, fill: `${GREY}50`, points: NO_POINTS };

/** @param {number} at Seconds since 1970. @returns {string} */
export function clock(at) {
  return new Date(at * 1000).toLocaleTimeString([], { hourCycle: "h23" });
}

/** @param {HTMLElement} parent @returns {Chart} */
export function loadChart(parent) {
  return chart(parent, true, [
    { label: "in flight", stroke: BLUE, fill: `${BLUE}20`, points: NO_POINTS },
    { label: "waiting", stroke: AMBER, points: NO_POINTS },
    { label: "refused/s", stroke: RED, points: NO_POINTS },
    GAPS,
  ]);
}

/** @param {HTMLElement} parent @returns {Chart} */
export function countChart(parent) {
  const steps = { paths: uPlot.paths.stepped?.({ align: 1 }), points: NO_POINTS };
  const series = [
    { label: "ready", stroke: BLUE, fill: `${BLUE}20`, ...steps },
    { label: "desired", stroke: AMBER, dash: [4, 4], ...steps },
    GAPS,
  ];
  return chart(parent, true, series, [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000]);
}

/** @param {HTMLElement} parent @returns {Chart} */
export function curveChart(parent) {
  const dots = (/** @type {string} */ fill, /** @type {number} */ size) => ({
    stroke: fill,
    paths: () => null,
    points: { show: true, fill, size },
  });
  return chart(parent, false, [
    { label: "measured", ...dots(BLUE, 5) },
    { label: "learned", stroke: GREY, spanGaps: true, points: NO_POINTS },
    { label: "knee", ...dots(AMBER, 10) },
  ]);
}

/**
 * A knee that is only assumed is not drawn: the line ends where the evidence does.
 * @param {Summary} agent @param {Curve | null} curve @returns {import("uplot").AlignedData}
 */
export function curveData({ knee, kneeAtLeast }, curve) {
  if (!curve?.usualSeconds) return [[], [], [], []];
  const { usualSeconds, measured } = curve;
  const loads = measured.map(([load]) => load);
  const isKnown = kneeAtLeast === null;
  const corners = isKnown ? [0, knee, Math.max(1.5 * knee, ...loads)] : [0, kneeAtLeast];
  return uPlot.join([
    [loads, measured.map(([, rate]) => rate)],
    [corners, corners.map((load) => Math.min(load, knee) / usualSeconds)],
    [[isKnown ? knee : 0], [isKnown ? knee / usualSeconds : null]],
  ]);
}

/**
 * @param {HTMLElement} parent @param {boolean} time @param {Series[]} series
 * @param {number[]} [incrs] The steps that the vertical axis may take.
 * @returns {Chart}
 */
function chart(parent, time, series, incrs) {
  const size = () => ({ width: parent.clientWidth, height: HEIGHT });
  /** @type {import("uplot").Options} */
  const options = {
    ...size(),
    cursor: { show: false },
    legend: { live: false },
    scales: { x: { time }, y: { range: (_, __, most) => [0, Math.max(1, 1.1 * most)] }, gap: { range: [0, 1] } },
    axes: [
      { ...AXIS, size: 24, ...(time && { space: 80, values: (_, ticks) => ticks.map(clock) }) },
      { ...AXIS, size: 44, ...(incrs && { incrs }) },
    ],
    series: [{}, ...series],
  };
  const plot = new uPlot(options, [[], ...series.map(() => [])], parent);
  new ResizeObserver(() => plot.setSize(size())).observe(parent);
  return plot;
}
