// One command's card.

import { circuit } from "./describe.js";
import { byId, setText } from "./dom.js";
import * as format from "./format.js";
import { Trend } from "./trend.js";

/** @import { Command } from "./types.js" */

const template = /** @type {HTMLTemplateElement} */ (byId("card"));

export class Card {
  element = /** @type {HTMLElement} */ (template.content.children[0].cloneNode(true));
  #trend = new Trend();
  #time = 0;
  #command;
  #painted = false;

  /** @param {Command} command */
  constructor(command) {
    this.#command = command;
    // The name goes in at once, so that the browser's search finds a card out of view.
    setText(this.#find("h2"), command.name);
  }

  /**
   * @param {Command} command
   * @param {number} time the server's, in milliseconds
   */
  update(command, time) {
    this.#command = command;
    this.#time = time;
    this.#painted = false;
    this.#trend.add({ time, calls: command.callsPerSecond, errors: (command.callsPerSecond * command.errorPercent) / 100 });
  }

  paint() {
    if (this.#painted) return;
    this.#painted = true;
    const { group, name, hosts, openSince, calls, errorPercent, callsPerSecond, windowMs, outcomes, latency } = this.#command;
    const { level, text } = circuit(this.#command);
    this.element.dataset.circuit = level;
    this.element.classList.toggle("failing", errorPercent >= 10);
    /** @type {Record<string, string>} */
    const texts = {
      name,
      group: group === name ? "" : group,
      hosts: format.plural(hosts, "host"),
      circuit: text,
      since: openSince ? `for ${format.duration(this.#time - Date.parse(openSince))}` : "",
      errorPercent: calls ? format.percent(errorPercent) : format.UNKNOWN,
      rate: format.rate(callsPerSecond),
      window: `Last ${format.latency(windowMs)}`,
      accuracy: `Latency${latency.p50Ms === null ? "" : latency.exact ? ", exact" : ", estimated"}`,
      mean: format.latency(latency.meanMs),
      p50: format.latency(latency.p50Ms),
      p90: format.latency(latency.p90Ms),
      p99: format.latency(latency.p99Ms),
    };
    for (const [outcome, n] of Object.entries(outcomes)) texts[outcome] = format.count(n);
    for (const field of this.element.querySelectorAll("[data-field]")) {
      const value = texts[field.getAttribute("data-field") ?? ""];
      setText(field, value);
      if (field.tagName === "DD") field.parentElement?.classList.toggle("zero", value === "0");
    }
    const paths = this.#trend.paths(this.#time);
    this.#find(".calls-line").setAttribute("d", paths.callsLine);
    this.#find(".calls-area").setAttribute("d", paths.callsArea);
    this.#find(".errors-area").setAttribute("d", paths.errorsArea);
  }

  /** @param {string} selector */
  #find(selector) {
    return /** @type {Element} */ (this.element.querySelector(selector));
  }
}
