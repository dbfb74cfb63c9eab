// The last minute of a command's rates, and the paths of its sparkline.

const SPAN_MS = 60_000;
// Messages come twice a second, so a longer silence is a gap and not a line.
const GAP_MS = 2_000;
// A burst of pushed messages adds no detail that the sparkline could show.
const MIN_STEP_MS = 400;
const WIDTH = 120;
const HEIGHT = 40;

/** @typedef {{time: number, calls: number, errors: number}} Point */

export class Trend {
  /** @type {Point[]} */
  #points = [];

  /** @param {Point} point */
  add(point) {
    const last = this.#points.at(-1);
    if (last && point.time - last.time < MIN_STEP_MS) return;
    this.#points.push(point);
    while (this.#points[0].time < point.time - SPAN_MS) this.#points.shift();
  }

  /**
   * The scale starts at zero, so that a steady rate looks steady.
   * @param {number} now
   */
  paths(now) {
    const top = Math.max(...this.#points.map((p) => p.calls)) * 1.1 || 1;
    const x = (/** @type {Point} */ p) => (WIDTH * (1 - (now - p.time) / SPAN_MS)).toFixed(1);
    const paths = { callsLine: "", callsArea: "", errorsArea: "" };
    for (const run of this.#runs()) {
      const line = (/** @type {"calls" | "errors"} */ key) => run.map((p) => `${x(p)} ${(HEIGHT * (1 - p[key] / top)).toFixed(1)}`).join("L");
      const base = `V${HEIGHT}H${x(run[0])}Z`;
      const calls = line("calls");
      paths.callsLine += `M${calls}`;
      paths.callsArea += `M${calls}${base}`;
      paths.errorsArea += `M${line("errors")}${base}`;
    }
    return paths;
  }

  #runs() {
    /** @type {Point[][]} */
    const runs = [];
    this.#points.forEach((point, i) => {
      if (i === 0 || point.time - this.#points[i - 1].time > GAP_MS) runs.push([]);
      runs[runs.length - 1].push(point);
    });
    return runs;
  }
}

/** The trends of one kind of series, which go on growing while their cards are not shown. */
export class Trends {
  /** @type {Map<string, Trend>} */
  #byName = new Map();

  /**
   * Forgets the series that are not among the items.
   * @template {{name: string}} T
   * @param {T[]} items
   * @param {(item: T) => {calls: number, errors: number}} rates
   * @param {number} time
   */
  add(items, rates, time) {
    const kept = new Map();
    for (const item of items) {
      const trend = this.of(item.name);
      trend.add({ time, ...rates(item) });
      kept.set(item.name, trend);
    }
    this.#byName = kept;
  }

  /** @param {string} name */
  of(name) {
    return this.#byName.get(name) ?? new Trend();
  }
}
