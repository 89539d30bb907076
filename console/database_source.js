// A source that replicates a database: its tables' progress, its lag, its check and copying again.

import { may, post } from "./api.js";
import { h } from "./dom.js";
import { bytes, capital, count, duration, NONE, plural, time } from "./format.js";
import { pageOf } from "./names.js";
import { stackedGrid } from "./paging.js";
import {
  acting,
  badge,
  field,
  figures,
  formDialog,
  input,
  meter,
  quiet,
  select,
  toast,
  withCode,
} from "./widgets.js";

const MAX_TABLES = 100;
// Each state with the status that colours it, those that need attention first.
const STATES = {
  blocked: "critical",
  different: "critical",
  copying: "copying",
  streaming: "ok",
  dropped: "plain",
};

/** The names of the sources whose check this page waits for. */
const checking = new Set();

const pathOf = ({ name }, action) => `api/v1/sources/${encodeURIComponent(name)}/${action}`;

export function openAddDatabase(onAdded) {
  const name = input({ required: true, placeholder: "shop" });
  const space = input({ required: true, placeholder: "shop" });
  const type = select([
    ["postgres", "PostgreSQL"],
    ["mysql", "MySQL or MariaDB"],
  ]);
  const url = input({ required: true, type: "password", autocomplete: "new-password" });
  const tables = input({ placeholder: "orders, sales.customers" });
  const submit = async () => {
    const body = {
      name: name.value.trim(),
      type: type.value,
      url: url.value.trim(),
      namespace: space.value.trim(),
      tables: tables.value
        .split(",")
        .map((table) => table.trim())
        .filter(Boolean),
    };
    await post("api/v1/sources", { body });
    toast(`Source ${body.name} is added.`);
    onAdded();
  };
  formDialog(
    "Add a database",
    [
      h(".columns", field("Name", name), field("Type", type), field("Into namespace", space)),
      field(
        "URL",
        url,
        "postgresql:// or mysql://, then USER:PASSWORD@HOST:PORT/DATABASE. It is never shown again.",
      ),
      field(
        "Tables",
        tables,
        "Separated by commas. Leave it empty for all, including future ones.",
      ),
    ],
    { verb: "Add source", submit },
  );
}

/** A reply comes after 20 seconds at most, and the check's id asks for more time. */
async function runCheck(source, refresh, signal) {
  checking.add(source.name);
  refresh();
  try {
    let check = {};
    while (!check.done)
      check = await post(pathOf(source, "check"), { query: { id: check.id }, signal });
    if (check.equal) toast(`Every table of ${source.name} is equal to its source.`);
    else toast(`Not every table of ${source.name} is equal to its source.`, "warning");
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    checking.delete(source.name);
    await refresh();
  }
}

const checkResults = (source) =>
  new Map(source["last-check"]?.tables.map((each) => [each["source-table"], each]));

function replacedTables(source, tables) {
  const results = checkResults(source);
  const counted = (key) => (table) => count(results.get(table["source-table"])?.[key]);
  const check = source["last-check"];
  return [
    stackedGrid(
      "Tables to replace",
      [
        ["Table", ({ table }) => h("span.name", { title: table }, table), "prose"],
        ["Rows here", counted("rows"), "number"],
        ["Rows in the database", counted("source-rows"), "number"],
      ],
      tables.slice(0, MAX_TABLES),
      (table) => table["source-table"],
    ),
    tables.length > MAX_TABLES &&
      h("p", h("b", `And ${count(tables.length - MAX_TABLES)} more, which are not listed.`)),
    h(
      "p.muted",
      check
        ? `The counts are those of the check at ${time(check.time)} UTC.`
        : "No check has counted the rows.",
    ),
  ];
}

/** Without a table it starts afresh with all. */
function askToResync(source, table, refresh) {
  const tables = table ? [table] : source.tables.filter(({ state }) => state !== "dropped");
  const submit = async () => {
    await post(pathOf(source, "resync"), { query: { table: table?.["source-table"] } });
    refresh();
  };
  formDialog(
    table ? `Resync ${table.table}` : `Resync all of ${source.name}`,
    [
      h(
        "p",
        table ? "The table is" : "Every table is",
        " copied from the database again, and the copy replaces all its rows here, including any that others have written to it. Until then readers see it as it is.",
      ),
      tables.length > 0 && replacedTables(source, tables),
    ],
    { verb: "Resync", isDangerous: true, submit },
  );
}

function checkFigure(source) {
  const check = source["last-check"];
  if (checking.has(source.name)) return ["Last check", "Running…", "comparing each table"];
  if (!check) return ["Last check", NONE, "no result"];
  const when = `${time(check.time)} UTC`;
  const differing = check.tables.filter((table) => table.equal === false).length;
  if (differing > 0) return ["Last check", `${count(differing)} different`, when, "critical"];
  return check.equal
    ? ["Last check", "All equal", when, "ok"]
    : ["Last check", "Incomplete", when, "warning"];
}

function checkCell(result) {
  if (!result) return h("span.faint", NONE);
  if (result.equal == null) return [badge("warning", "Not compared"), h("p.reason", result.reason)];
  const { equal, rows, "source-rows": sourceRows } = result;
  const detail = equal
    ? plural(rows, "row")
    : rows === sourceRows
      ? `values differ among ${plural(rows, "row")}`
      : `${plural(rows, "row")} here, ${count(sourceRows)} there`;
  return [equal ? badge("ok", "Equal") : badge("critical", "Different"), h("span.why", detail)];
}

function tableList(source, refresh) {
  const results = checkResults(source);
  const rank = (table) => Object.keys(STATES).indexOf(table.state);
  const sorted = source.tables.toSorted((a, b) => rank(a) - rank(b));
  const resync = (table) =>
    ["different", "blocked"].includes(table.state) &&
    h(
      "button",
      { "aria-label": `Resync ${table.table}`, onclick: () => askToResync(source, table, refresh) },
      "Resync…",
    );
  return [
    stackedGrid(
      "Tables",
      [
        [
          "Table",
          ({ table, "source-table": origin }) => [
            h("a.name", { href: pageOf(table), title: table }, table),
            h("small.origin", `from ${origin}`),
          ],
          "prose",
        ],
        [
          "State",
          (table) => [
            h(
              ".inline",
              badge(STATES[table.state], capital(table.state)),
              may("admin") && resync(table),
            ),
            table.reason && h("p.reason", withCode(capital(table.reason))),
          ],
          "prose",
        ],
        ["Last check", (table) => checkCell(results.get(table["source-table"]))],
      ],
      sorted.slice(0, MAX_TABLES),
      (table) => table["source-table"],
    ),
    sorted.length > MAX_TABLES &&
      quiet(
        withCode(
          `And ${count(sorted.length - MAX_TABLES)} more, which \`lakegate sources show ${source.name}\` lists.`,
        ),
      ),
  ];
}

/** What follows the heading in the source's card. */
export function databaseParts(source, refresh, signal) {
  const live = source.tables.filter((table) => table.state !== "dropped");
  const copied = live.filter((table) => ["streaming", "different"].includes(table.state)).length;
  const held = source["held-log-bytes"];
  const canCheck = ["running", "copying", "degraded"].includes(source.state);
  return [
    figures(
      [
        ["Tables copied", `${count(copied)} of ${count(live.length)}`, meter(copied / live.length)],
        ["Lag", duration(source["lag-ms"]), "behind the database"],
        ["Rows", count(source.rows), "since its node started"],
        held != null && ["Log held", bytes(held), "kept by the database for it"],
        checkFigure(source),
      ].filter(Boolean),
    ),
    source.tables.length > 0 && tableList(source, refresh),
    may("admin") &&
      h(
        "footer.actions.start",
        h(
          "button",
          {
            disabled: !canCheck || checking.has(source.name),
            title: !canCheck && `A source that is ${source.state} cannot be checked`,
            onclick: acting(() => runCheck(source, refresh, signal)),
          },
          "Check against the database",
        ),
        h("button", { onclick: () => askToResync(source, null, refresh) }, "Resync all…"),
      ),
  ];
}
