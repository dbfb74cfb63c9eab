// The latency distribution, on a logarithmic axis, with the timeout drawn on it.

import * as format from "./format.js";

/** @import { Bin } from "./types.js" */

const WIDTH = 400;
const HEIGHT = 190;
const MARGIN = 20;
const TOP = 18;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * @param {Bin[]} bins at least one, in rising order
 * @param {number[]} timeoutsMs
 */
export function drawDistribution(bins, timeoutsMs) {
  const logs = [bins[0].fromMs, bins[bins.length - 1].toMs, ...timeoutsMs].map(Math.log10);
  const low = Math.floor(Math.min(...logs));
  const high = Math.max(...logs) + 0.1;
  const x = (/** @type {number} */ ms) => MARGIN + ((WIDTH - 2 * MARGIN) * (Math.log10(ms) - low)) / (high - low);
  const maxCalls = Math.max(...bins.map((bin) => bin.calls));
  const floor = HEIGHT - MARGIN;
  const label = `Calls by latency, from ${format.latency(bins[0].fromMs)} to ${format.latency(bins[bins.length - 1].toMs)}`;
  const svg = shape("svg", { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label });
  for (let power = low; power <= high; power++) {
    const at = x(10 ** power);
    svg.append(shape("line", { x1: at, x2: at, y1: TOP, y2: floor }), shape("text", { x: at, y: HEIGHT - 5 }, format.latency(10 ** power)));
  }
  for (const { fromMs, toMs, calls } of bins) {
    // A lone slow call must stay visible beside thousands of fast ones.
    const height = Math.max(calls >= 0.5 ? 2 : 0, ((floor - TOP) * calls) / maxCalls);
    const title = shape("title", {}, `${format.latency(fromMs)} to ${format.latency(toMs)}: ${format.plural(Math.round(calls), "call")}`);
    svg.append(shape("rect", { x: x(fromMs), y: floor - height, width: 0.85 * (x(toMs) - x(fromMs)), height }, title));
  }
  timeoutsMs.forEach((ms, i) => {
    svg.append(
      shape("line", { class: "timeout", x1: x(ms), x2: x(ms), y1: 2, y2: floor }),
      shape("text", { class: "timeout", x: Math.max(100, x(ms) - 4), y: 12 + 14 * i }, `timeout ${format.latency(ms)}`),
    );
  });
  return svg;
}
