// Turns history's points into what the charts draw.

/** @import { History, Point } from "./types.js" */

/** @param {Point} point */
const startOf = (point) => Date.parse(point.time) / 1000;

/**
 * Returns the times, in seconds, with the point that holds from each. Where there were no
 * figures the point is null, so that the chart has a gap.
 * @param {History} history
 */
export function steps({ points, stepSeconds }) {
  /** @type {{times: number[], rows: (Point | null)[]}} */
  const result = { times: [], rows: [] };
  points.forEach((point, i) => {
    const end = startOf(point) + point.seconds;
    result.times.push(startOf(point));
    result.rows.push(point);
    if (i + 1 === points.length || startOf(points[i + 1]) - end >= stepSeconds / 2) {
      result.times.push(end - 0.001, end);
      result.rows.push(point, null);
    }
  });
  return result;
}

/**
 * Returns the intervals, in seconds, that are covered by the points for which a condition holds.
 * @param {Point[]} points
 * @param {(point: Point) => boolean} holds
 */
export function intervalsWhere(points, holds) {
  /** @type {[number, number][]} */
  const found = [];
  for (const point of points.filter(holds)) {
    const last = found.at(-1);
    if (last && startOf(point) - last[1] < 2) last[1] = startOf(point) + point.seconds;
    else found.push([startOf(point), startOf(point) + point.seconds]);
  }
  return found;
}

/**
 * Returns the hosts that stood out, longest first. A host that did so only for a moment is left out,
 * since even in an outage of every host, one is the first to fail.
 * @param {Point[]} points
 * @param {"worstHost" | "slowestHost"} key
 */
export function stoodOut(points, key) {
  /** @type {Map<string, {host: string, from: number, to: number, seconds: number}>} */
  const byHost = new Map();
  for (const point of points.filter((p) => p[key])) {
    const entry = byHost.get(point[key]) ?? { host: point[key], from: startOf(point), to: 0, seconds: 0 };
    byHost.set(entry.host, { ...entry, to: startOf(point) + point.seconds, seconds: entry.seconds + point.seconds });
  }
  const enough = Math.min(5, points.length / 2);
  return [...byHost.values()].filter(({ seconds }) => seconds >= enough).sort((a, b) => b.seconds - a.seconds);
}
