// Searches and pages the tables on the server, which may have too many to send.

import { get, poll } from "./api.js";

const REFRESH_MS = 3000;
const TYPING_MS = 120;

/**
 * Keeps one page of tables fresh, and calls `onChange` after each reply. `show({match, after})`
 * asks for another page. Until that comes, `isLoading` is set and `page` is the one before.
 */
export function tableSearch(signal, limit, onChange, refreshMs = REFRESH_MS) {
  let asking = new AbortController();
  const search = {
    page: null,
    error: null,
    isLoading: false,
    show(query) {
      asking.abort();
      asking = new AbortController();
      const own = AbortSignal.any([signal, asking.signal]);
      search.isLoading = true;
      search.refresh = poll(own, refreshMs, async () => {
        // Each search reads every name, so one that the next key replaces is not sent.
        if (search.isLoading && query.match) await new Promise((go) => setTimeout(go, TYPING_MS));
        const outcome = await get("api/v1/tables", {
          query: { ...query, limit, cluster: true },
          signal: own,
        }).then(
          (page) => ({ page, error: null }),
          (error) => ({ page: search.isLoading ? null : search.page, error }),
        );
        if (own.aborted) return;
        Object.assign(search, outcome, { isLoading: false });
        onChange();
      });
    },
  };
  return search;
}
