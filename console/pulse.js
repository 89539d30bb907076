// The whole cluster's overview, fetched once for every part of the page that shows it.

import { get, poll } from "./api.js";

const INTERVAL_MS = 1000;
const TIMEOUT_MS = 10e3;
const MAX_POINTS = 600;

const changes = new EventTarget();

/** After a failure `error` is set, and `overview` is the last that came. */
export const pulse = { overview: null, error: null, refresh: () => {} };

/** The server's time, so that ages do not depend on the browser's clock. */
export const now = () => pulse.overview?.["time-ms"] ?? Date.now();

/** While the node cannot read its state, the overview has no tables and none of their alerts. */
export const isBlind = () => pulse.overview?.["state-readable"] === false;

export function startPulse(signal) {
  pulse.overview = pulse.error = null;
  pulse.refresh = poll(signal, INTERVAL_MS, async () => {
    const old = pulse.error ? null : pulse.overview;
    try {
      const overview = await get("api/v1/overview", {
        query: { cluster: true, since: old?.history["time-ms"].at(-1) },
        signal: AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]),
      });
      // A restart begins a new history, but any node of a cluster continues the cluster's.
      if (old && (old["started-ms"] === overview["started-ms"] || overview.nodes.length > 0)) {
        for (const [name, points] of Object.entries(overview.history)) {
          overview.history[name] = [...old.history[name], ...points].slice(-MAX_POINTS);
        }
      }
      Object.assign(pulse, { overview, error: null });
    } catch (error) {
      if (signal.aborted) return;
      pulse.error =
        error.name === "TimeoutError" ? new Error("The server does not answer.") : error;
    }
    changes.dispatchEvent(new Event("change"));
  });
}

/** Calls `listener` now and after each fetch. */
export function onPulse(signal, listener) {
  changes.addEventListener("change", listener, { signal });
  listener();
}
