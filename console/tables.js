// The list of tables, with those in trouble first.

import { may, session } from "./api.js";
import { ingestSnippet } from "./connect.js";
import { h, patch } from "./dom.js";
import { ago, compact, count, duration, plural } from "./format.js";
import { pageOf } from "./names.js";
import { countedOn, silentNodes } from "./nodes.js";
import { isBlind, now } from "./pulse.js";
import { tableSearch } from "./table_search.js";
import { uploadButton } from "./upload.js";
import {
  badge,
  code,
  empty,
  grid,
  heading,
  input,
  loading,
  notice,
  problem,
  unlessZero,
} from "./widgets.js";

const PAGE_TABLES = 100;

export const healthBadge = (status) => badge(status, status === "ok" ? "Healthy" : undefined);

export function tableGrid(tables) {
  const status = (table) => [
    healthBadge(table.status),
    table.trouble && h("span.why", table.trouble),
  ];
  return grid(
    "Tables",
    [
      [
        "Table",
        (table) => h("a.name", { href: pageOf(table.name), title: table.name }, table.name),
      ],
      ["Status", status],
      ["Rows/s", (table) => unlessZero(table["rows-per-second"], compact), "number"],
      ["Backlog", (table) => unlessZero(table["backlog-rows"]), "number"],
      [
        "Freshness",
        (table) => unlessZero(table["freshness-ms"], (ms) => (ms === 0 ? "current" : duration(ms))),
        "number",
      ],
      ["Rebased", (table) => unlessZero(table.commits?.rebased), "number"],
      ["Refused", (table) => unlessZero(table.commits?.refused, count, "bad"), "number"],
      ["Dead letters", (table) => unlessZero(table["dead-letters"], count, "bad"), "number"],
      ["Last write", (table) => ago(table["last-write-ms"], now()), "number muted"],
    ],
    tables,
    (table) => table.name,
  );
}

export function firstSteps() {
  if (isBlind()) {
    return empty(
      "alert",
      "The tables cannot be listed",
      "This node cannot read the state database. Its log has the error.",
    );
  }
  if (session.me.authentication && !may("write")) {
    return empty("lock", "No tables to show", "There is no table that your grants let you read.");
  }
  return h(
    ".first-steps",
    empty(
      "table",
      "No tables yet",
      "Drop a CSV, JSON or Parquet file on this page, or send a row:",
    ),
    code(ingestSnippet("demo.events"), "Copy the command"),
  );
}

export function tablesPage(signal, { query }) {
  const total = h("span");
  const warnings = h(".stack");
  const list = h(".card");
  const search = tableSearch(signal, PAGE_TABLES, () => draw());
  // Where each page up to the current one begins.
  let starts = [null];
  const show = (wanted) => {
    starts = wanted;
    search.show({ match: filter.value.trim(), after: starts.at(-1) });
    draw();
  };
  const filter = input({
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter by name",
    value: query.get("match"),
    oninput: () => {
      const match = filter.value && `?${new URLSearchParams({ match: filter.value })}`;
      history.replaceState(null, "", `#/tables${match}`);
      show([null]);
    },
  });
  const pager = ({ tables, skipped, count: matches, next }) => {
    const turn = (label, isPossible, wanted) =>
      h(
        "button",
        { disabled: !isPossible, onclick: () => search.isLoading || show(wanted) },
        label,
      );
    return h(
      "header.table-pager",
      h("span", `${count(skipped + 1)}–${count(skipped + tables.length)} of ${count(matches)}`),
      turn("Previous", starts.length > 1, starts.slice(0, -1)),
      turn("Next", next, [...starts, next]),
    );
  };
  const draw = () => {
    const { page, error, isLoading } = search;
    list.ariaBusy = isLoading;
    patch(
      warnings,
      page && error && notice("warning", `This may be out of date. ${error.message}`),
      page && silentNodes(page),
    );
    warnings.hidden = !warnings.hasChildNodes();
    if (isLoading && !page?.tables.length) return patch(list, loading());
    if (!page) return patch(list, problem(error, search.refresh));
    // The tables of this page have gone.
    if (page.tables.length === 0 && starts.length > 1) return show(starts.slice(0, -1));
    const isFiltered = filter.value.trim() !== "";
    if (!isLoading) {
      const found = plural(page.count, isFiltered ? "matching table" : "table");
      patch(total, `${found} · ${countedOn(page)}`);
    }
    if (page.count === 0)
      return patch(list, isFiltered ? empty("search", "No table matches") : firstSteps());
    patch(list, page.count > page.tables.length && pager(page), tableGrid(page.tables));
  };
  show(starts);
  return [heading("Tables", total, filter, uploadButton()), warnings, list];
}
