// Wires the connection to the parts of the page.

import { stayConnected } from "./connection.js";
import { clusterNotice, fleetNotice, summary } from "./describe.js";
import { byId, create, setList, setText } from "./dom.js";
import { Grid } from "./grid.js";

/** @import { Notice } from "./describe.js" */
/** @import { Fleet } from "./types.js" */

const wanted = new URLSearchParams(location.search).get("cluster") || null;
const grid = new Grid(byId("cards"));
/** @type {Date | null} */
let lastUpdate = null;

/**
 * @param {Fleet} fleet
 * @param {string | null} current
 */
function showClusters(fleet, current) {
  const items = fleet.clusters.map(({ name }) => ({ name, isCurrent: name === current }));
  setList(byId("clusters"), items, ({ name, isCurrent }) => {
    const link = create("a", name);
    link.href = `?${new URLSearchParams({ cluster: name })}`;
    link.ariaCurrent = isCurrent ? "page" : null;
    return link;
  });
}

/** @param {Notice | null} notice */
function showNotice(notice) {
  byId("notice").hidden = !notice;
  setText(byId("notice-title"), notice?.title ?? "");
  setText(byId("notice-advice"), notice?.advice ?? "");
  setList(byId("notice-problems"), notice?.problems ?? [], ({ where, what }) => create("li", create("code", where), ` ${what}`));
}

/** @param {boolean} live */
function showLink(live) {
  document.body.dataset.link = live ? "live" : "cut-off";
  setText(byId("link"), live ? "Live" : "Reconnecting");
  byId("cut-off").hidden = live;
  const age = lastUpdate ? ` The figures below are from ${lastUpdate.toLocaleTimeString()}.` : "";
  setText(byId("cut-off"), live ? "" : `Cut off from the dashboard server, and reconnecting.${age}`);
}

stayConnected(wanted, {
  onState(state) {
    lastUpdate = new Date();
    showLink(true);
    showClusters(state, state.cluster);
    showNotice(clusterNotice(state));
    setText(byId("summary"), summary(state));
    document.title = `${state.cluster} · Fusebox`;
    grid.update(state.commands, Date.parse(state.time));
  },
  onNoCluster(fleet) {
    lastUpdate = null;
    showLink(true);
    showClusters(fleet, null);
    showNotice(fleetNotice(fleet, wanted));
    setText(byId("summary"), "");
    grid.update([], 0);
  },
  onCutOff: () => showLink(false),
});
