// The JSON that the server sends. docs/api.md describes each field.

/**
 * @typedef {object} Latency
 * @property {boolean} exact
 * @property {number | null} meanMs
 * @property {number | null} p50Ms
 * @property {number | null} p90Ms
 * @property {number | null} p99Ms
 */

/**
 * @typedef {"success" | "failure" | "timeout" | "rejected" | "shortCircuited" | "badRequest" | "cancelled" | "cacheHit"} Outcome
 */

/**
 * @typedef {object} Command
 * @property {string} name
 * @property {string} group
 * @property {number} hosts
 * @property {number} openHosts
 * @property {number} halfOpenHosts
 * @property {string | null} openSince
 * @property {boolean} forcedOpen
 * @property {boolean} forcedClosed
 * @property {number} calls
 * @property {number} errors
 * @property {number} errorPercent
 * @property {number} callsPerSecond
 * @property {number} windowMs
 * @property {Record<Outcome, number>} outcomes
 * @property {Latency} latency
 */

/**
 * @typedef {object} Fleet
 * @property {{name: string}[]} clusters
 * @property {{name: string, error: string}[]} providers
 */

/**
 * @typedef {object} ClusterState
 * @property {string} cluster
 * @property {string} time
 * @property {number} hosts
 * @property {number} missingHosts
 * @property {{id: string, state: string, error: string}[]} problems
 * @property {Command[]} commands
 */

/** @typedef {Fleet & ClusterState} State */

export {};
