// The Access page: principals, grants and limits, as far as the caller's token reaches.

import { grantsPart } from "./access_grants.js";
import { limitsPart } from "./access_limits.js";
import { principalsPart } from "./access_principals.js";
import { may, session } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { heading, input, notice, quiet, withCode } from "./widgets.js";

const MAX_ROWS = 200;

export function accessPage(signal) {
  const filter = input({
    type: "search",
    placeholder: "Filter by name or scope",
    "aria-label": "Filter by name or scope",
    oninput: () => {
      for (const part of parts) part.redraw();
    },
  });
  /** Draws the first items whose `textOf` passes the filter, or says that there are `none`. */
  const listed = (items, textOf, none, draw) => {
    const text = filter.value.trim().toLowerCase();
    const passing = items.filter((item) => textOf(item).toLowerCase().includes(text));
    if (passing.length === 0)
      return quiet(items.length === 0 ? none : "Nothing matches the filter.");
    const others = passing.length - MAX_ROWS;
    return [
      draw(passing.slice(0, MAX_ROWS)),
      others > 0 && quiet(`Filter to see the other ${count(others)}.`),
    ];
  };
  // Removing a principal also removes its grants and its limit.
  const refresh = () => {
    for (const part of parts) part.refresh();
  };
  const page = { signal, listed, refresh };
  const { authentication, principal } = session.me;
  const parts = [
    authentication && may("admin") && principalsPart(page),
    authentication && grantsPart(page),
    limitsPart(page),
  ].filter(Boolean);
  return [
    heading(
      "Access",
      authentication
        ? ["You are signed in as ", h("b", principal), "."]
        : "Who may do what, and how much.",
      filter,
    ),
    !authentication &&
      notice(
        "warning",
        withCode(
          "Authentication is off, so every caller may do everything. Start the server with `--admin-token-file` to have principals and grants. Limits on namespaces work without it.",
        ),
      ),
    parts,
  ];
}
