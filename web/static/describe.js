// What the page says about commands and clusters, apart from how it is drawn.

import * as format from "./format.js";

/** @import { Command, Fleet, State } from "./types.js" */

/** @typedef {"open" | "partly-open" | "closed"} Level */

/**
 * @param {Command} command
 * @returns {{level: Level, text: string}}
 */
export function circuit({ hosts, openHosts, halfOpenHosts, forcedOpen, forcedClosed }) {
  if (openHosts === 0) {
    return { level: "closed", text: forcedClosed ? "closed (forced)" : "closed" };
  }
  const state = halfOpenHosts === openHosts ? "half-open" : "open";
  const where = hosts === 1 ? "" : ` on ${format.count(openHosts)} of ${format.count(hosts)} hosts`;
  return { level: openHosts < hosts ? "partly-open" : "open", text: state + where + (forcedOpen ? " (forced)" : "") };
}

/**
 * Open circuits come first. The order rests on nothing that changes from second to second.
 * @param {Command[]} commands sorted by name
 */
export function inDisplayOrder(commands) {
  const rank = (/** @type {Command} */ c) => (c.openHosts === 0 ? 2 : c.openHosts < c.hosts ? 1 : 0);
  return commands.toSorted((a, b) => rank(a) - rank(b));
}

/** @param {State} state */
export function summary({ commands, hosts, missingHosts }) {
  const open = commands.filter((command) => command.openHosts > 0).length;
  const reporting = missingHosts ? `${format.count(hosts)} of ${format.plural(hosts + missingHosts, "host")}` : format.plural(hosts, "host");
  return `${format.plural(commands.length, "command")}, ${open || "none"} open · ${reporting} reporting`;
}

/**
 * @typedef {object} Notice
 * @property {string} title
 * @property {string} advice
 * @property {{where: string, what: string}[]} problems
 */

/** @param {Fleet} fleet */
function providerProblems({ providers }) {
  return providers.filter((p) => p.error).map((p) => ({ where: p.name, what: p.error }));
}

/**
 * Says why a cluster's cards are missing or incomplete.
 * @param {State} state
 * @returns {Notice | null}
 */
export function clusterNotice(state) {
  const problems = [...state.problems.map((p) => ({ where: p.id, what: p.error || p.state })), ...providerProblems(state)];
  const advice = problems.length ? "" : "The turbine's instances route gives the reason for each.";
  if (state.hosts === 0) {
    return { title: "No host is reporting", advice, problems };
  }
  if (state.missingHosts > 0) {
    return { title: `These figures leave out ${format.plural(state.missingHosts, "host")}`, advice, problems };
  }
  if (state.commands.length === 0) {
    return { title: "Connected, with no commands yet", advice: "A Hystrix service reports a command only once it has run.", problems };
  }
  return problems.length ? { title: "The list of targets may be out of date", advice: "", problems } : null;
}

/**
 * Says why there is no cluster to show.
 * @param {Fleet} fleet
 * @param {string | null} wanted
 * @returns {Notice}
 */
export function fleetNotice(fleet, wanted) {
  const problems = providerProblems(fleet);
  if (fleet.clusters.length > 0) {
    return { title: `There is no cluster named “${wanted}”`, advice: "Choose one at the top of the page.", problems };
  }
  if (problems.length > 0) {
    return { title: "Cannot list the clusters", advice: "The dashboard keeps trying.", problems };
  }
  const advice = fleet.providers.length
    ? "The turbine has no targets. Start it with some, such as localhost:8080."
    : "Start the dashboard with a target such as localhost:8080, or with --turbine URL.";
  return { title: "Nothing to watch yet", advice, problems };
}
