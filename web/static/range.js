// The time range of a page: a span up to now, or two fixed times.

import { link, setList } from "./dom.js";
import * as format from "./format.js";
import { param, urlWith } from "./route.js";

const SPANS = { "10m": "10 min", "1h": "1 h", "3h": "3 h", "24h": "24 h", "168h": "7 days" };

/**
 * Draws the choices, and returns the range as the API takes it.
 * @param {Element} nav
 * @param {string} defaultSpan the span when the URL has none
 * @returns {Record<string, string>}
 */
export function showRange(nav, defaultSpan) {
  const from = param("from") || defaultSpan;
  const to = param("to");
  const choices = Object.entries(SPANS).map(([span, label]) => ({ href: urlWith({ from: span, to: null, cursor: null }), label, current: span === from && !to }));
  if (!choices.some((choice) => choice.current)) {
    const name = (/** @type {string} */ text) => (isNaN(Date.parse(text)) ? `${text} ago` : format.time(text));
    choices.push({ href: urlWith({}), label: `${name(from)} to ${to ? name(to) : "now"}`, current: true });
  }
  setList(nav, choices, ({ href, label, current }) => link(href, current, label));
  return { from, to };
}

/**
 * @param {number} fromMs
 * @param {number} toMs
 */
export function fixedRange(fromMs, toMs) {
  const text = (/** @type {number} */ ms) => new Date(ms).toISOString().replace(/\.\d+/, "");
  return { from: text(fromMs), to: text(toMs) };
}
