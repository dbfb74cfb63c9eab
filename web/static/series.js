// Turns history's points into what the charts draw.

/** @import { History, Point, Span } from "./types.js" */

/**
 * Returns a span's start and end, in seconds.
 * @param {Span} span
 * @returns {[number, number]}
 */
export function bounds({ start, end }) {
  return [Date.parse(start) / 1000, Date.parse(end) / 1000];
}

/**
 * Returns the times, in seconds, with the point that holds from each. A point is drawn only over the
 * seconds of its step that had figures. Elsewhere it is null, so that the chart has a gap.
 * @param {Pick<History, "points" | "stepSeconds" | "reported">} history
 */
export function steps({ points, stepSeconds, reported }) {
  /** @type {{times: number[], rows: (Point | null)[]}} */
  const result = { times: [], rows: [] };
  const spans = reported.map(bounds);
  let first = 0;
  /** @type {[number, number, Point][]} */
  const pieces = [];
  for (const point of points) {
    const start = Date.parse(point.time) / 1000;
    const end = start + stepSeconds;
    while (first < spans.length && spans[first][1] <= start) first++;
    for (let i = first; i < spans.length && spans[i][0] < end; i++) pieces.push([Math.max(start, spans[i][0]), Math.min(end, spans[i][1]), point]);
  }
  pieces.forEach(([start, end, point], i) => {
    result.times.push(start);
    result.rows.push(point);
    if (pieces[i + 1]?.[0] !== end) {
      result.times.push(end - 0.001, end);
      result.rows.push(point, null);
    }
  });
  return result;
}

/**
 * Returns the hosts that stood out, longest first. A host that did so only for a moment is left out,
 * since even in an outage of every host, one is the first to fail.
 * @param {Point[]} points
 * @param {"worstHost" | "slowestHost"} key
 */
export function stoodOut(points, key) {
  /** @type {Map<string, number>} */
  const seconds = new Map();
  for (const point of points.filter((p) => p[key])) seconds.set(point[key], (seconds.get(point[key]) ?? 0) + point.seconds);
  const enough = Math.min(5, points.length / 2);
  return [...seconds].filter(([, length]) => length >= enough).sort((a, b) => b[1] - a[1]).map(([host]) => host);
}
