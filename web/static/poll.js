// Asks the API again and again, for what is too large to come over the WebSocket.

import { param } from "./route.js";

const TIMEOUT_MS = 15_000;

/**
 * @param {string} route
 * @param {Record<string, string>} query
 */
export function clusterURL(route, query) {
  return `api/v1/clusters/${encodeURIComponent(param("cluster"))}/${route}?${new URLSearchParams(query)}`;
}

/**
 * @template T
 * @typedef {{reply: T, error?: undefined, missing?: undefined} | {reply?: undefined, error: string, missing: boolean}} Answer
 */

/**
 * @template T
 * @param {string} url
 * @param {number} everyMs
 * @param {AbortSignal} signal ends the polling
 * @param {(answer: Answer<T>) => void} onAnswer
 */
export async function poll(url, everyMs, signal, onAnswer) {
  while (!signal.aborted) {
    /** @type {Answer<T>} */
    let answer;
    try {
      const response = await fetch(new URL(url, location.origin + location.pathname), { signal: AbortSignal.timeout(TIMEOUT_MS) });
      const body = await response.json();
      answer = response.ok ? { reply: body } : { error: body.message, missing: response.status === 404 };
    } catch {
      answer = { error: "the dashboard server does not answer", missing: false };
    }
    if (signal.aborted) return;
    onAnswer(answer);
    await new Promise((resolve) => setTimeout(resolve, answer.reply ? everyMs : Math.min(everyMs, 2000)));
  }
}
