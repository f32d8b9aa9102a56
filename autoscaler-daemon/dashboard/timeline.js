// The history of one agent that the page has gathered. It outlasts a restart of the daemon.

const KEPT_SECONDS = 900;
// The daemon adds a point each second.
const GAP_SECONDS = 5;

export class Timeline {
  /** @type {(HistoryPoint & {beganAt: number})[]} */
  #points = [];
  /** @type {string | null} */
  #uid = null;

  /**
   * Fetches what is new.
   * @param {(after: number) => Promise<AgentHistory>} getHistory @returns {Promise<AgentHistory>}
   */
  async update(getHistory) {
    const last = this.#points.at(-1);
    let history = await getHistory(last?.at ?? 0);
    // Another daemon's history may begin before this one's end.
    if (last && history.beganAt !== last.beganAt) history = await getHistory(0);
    const { uid, beganAt, moments } = history;
    const earlier = uid === this.#uid ? this.#points.filter(({ at }) => at < (moments[0]?.at ?? Infinity)) : [];
    const all = [...earlier, ...moments.map((moment) => ({ ...moment, beganAt }))];
    this.#points = all.filter(({ at }) => at > all[all.length - 1].at - KEPT_SECONDS);
    this.#uid = uid;
    return history;
  }

  /**
   * A chart's columns: the time, each field, and one that is 1 across each gap.
   * @param {Measure[]} fields @param {(point: HistoryPoint) => boolean} [isKnown]
   * @returns {import("uplot").AlignedData}
   */
  columns(fields, isKnown = () => true) {
    /** @type {{at: number, point?: HistoryPoint}[]} */
    const rows = this.#points.flatMap((point, index) => {
      const before = this.#points[index - 1];
      const isAfterGap = before && (point.beganAt !== before.beganAt || point.at - before.at > GAP_SECONDS);
      const own = isKnown(point) ? { at: point.at, point } : { at: point.at };
      return isAfterGap ? [{ at: (before.at + point.at) / 2 }, own] : [own];
    });
    const touchesGap = (/** @type {number} */ index) =>
      rows.slice(Math.max(0, index - 1), index + 2).some(({ point }) => !point);
    return [
      rows.map(({ at }) => at),
      ...fields.map((field) => rows.map(({ point }) => point?.[field] ?? null)),
      rows.map((_, index) => (touchesGap(index) ? 1 : null)),
    ];
  }
}
