// The top of every page: the tabs, the clusters, the connection's state and the notices.

import { health } from "./describe.js";
import { badge, byId, create, link, setList, setMessage, setText } from "./dom.js";
import { currentView, urlWith } from "./route.js";

/** @import { Notice } from "./describe.js" */
/** @import { Fleet } from "./types.js" */

export function showTabs() {
  for (const tab of byId("views").querySelectorAll("a")) {
    const view = tab.dataset.view ?? "";
    tab.href = urlWith({ view: view === "overview" ? null : view, command: null, from: null, to: null, cursor: null });
    tab.ariaCurrent = view === currentView() ? "page" : null;
  }
}

/**
 * @param {Fleet} fleet
 * @param {string} current
 */
export function showFleet(fleet, current) {
  const live = fleet.clusters.map((cluster) => ({ name: cluster.name, state: health(cluster) }));
  const past = (fleet.pastClusters ?? []).map((name) => ({ name, state: { level: "past", text: "history only" } }));
  const items = [...live, ...past].map(({ name, state }) => ({
    name,
    href: urlWith({ cluster: name, command: null, group: null, cursor: null }),
    isCurrent: name === current,
    state,
  }));
  setList(byId("clusters"), items, ({ name, href, isCurrent, state }) => link(href, isCurrent, name, " ", badge(state, "health")));
  setMessage("history-problem", fleet.historyProblem);
}

/** @param {Notice | null} notice */
export function showNotice(notice) {
  byId("notice").hidden = !notice;
  setText(byId("notice-title"), notice?.title ?? "");
  setText(byId("notice-advice"), notice?.advice ?? "");
  setList(byId("notice-problems"), notice?.problems ?? [], ({ where, what }) => create("li", create("code", where), ` ${what}`));
}

/**
 * @param {boolean} live
 * @param {Date | null} lastUpdate
 */
export function showConnection(live, lastUpdate) {
  document.body.dataset.link = live ? "live" : "cut-off";
  setText(byId("link"), live ? "Live" : "Reconnecting");
  const age = lastUpdate ? ` The figures below are from ${lastUpdate.toLocaleTimeString()}.` : " Behind a proxy, it must pass WebSockets on.";
  setMessage("cut-off", live ? "" : `Cut off from the dashboard server, and reconnecting.${age}`);
}
