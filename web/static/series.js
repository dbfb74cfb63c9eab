// Turns history's reply into what the charts and lists show.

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
 * @param {number} shortestSeconds is the least that a run of figures is drawn over, so that a short job shows in a long range
 */
export function steps({ points, stepSeconds, reported }, shortestSeconds) {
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
  let runStart = Infinity;
  pieces.forEach(([start, end, point], i) => {
    result.times.push(start);
    result.rows.push(point);
    runStart = Math.min(runStart, start);
    const drawnEnd = Math.max(end, runStart + shortestSeconds);
    if (drawnEnd < (pieces[i + 1]?.[0] ?? Infinity)) {
      result.times.push(drawnEnd - 0.001, drawnEnd);
      result.rows.push(point, null);
      runStart = Infinity;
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

/**
 * Returns the gaps, the missing hosts and the downtime, newest first. Those of one kind and span are one
 * item, since an outage of a turbine or the dashboard leaves the same gap for every host.
 * @param {Pick<History, "gaps" | "missing" | "downtime">} history
 */
export function missed({ gaps, missing, downtime }) {
  /** @type {Map<string, Span & {what: string, instances: string[]}>} */
  const items = new Map();
  /** @type {Record<string, (Span & {instance?: string})[]>} */
  const kinds = { "dashboard down": downtime, "not reporting": missing, "calls may be missed": gaps };
  for (const [what, spans] of Object.entries(kinds)) {
    for (const { start, end, instance } of spans) {
      const key = `${what} ${start} ${end}`;
      const item = items.get(key) ?? { what, start, end, instances: [] };
      if (instance) item.instances.push(instance);
      items.set(key, item);
    }
  }
  return [...items.values()].sort((a, b) => Date.parse(b.start) - Date.parse(a.start));
}
