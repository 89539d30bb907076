// The dropped tables that can still be brought back.

import { get, may, post } from "./api.js";
import { h } from "./dom.js";
import { count, duration, time } from "./format.js";
import { apiPath, pageOf, tidy } from "./names.js";
import { stackedGrid } from "./paging.js";
import { now } from "./pulse.js";
import { empty, field, formDialog, heading, input, live, quiet, toast } from "./widgets.js";

const REFRESH_MS = 10e3;
const MAX_SHOWN = 200;

function offerUndrop({ table }) {
  const name = input({ value: table, required: true });
  const submit = async () => {
    const as = tidy(name.value);
    const query = { as: as === table ? null : as };
    const made = await post(apiPath(table, "/undrop"), { query }).catch((error) => {
      throw new Error(error.message.replace(" with --as", ""));
    });
    toast(`${made.table} is back.`);
    location.hash = pageOf(made.table);
  };
  formDialog(
    `Bring back ${table}`,
    [
      h("p", "It comes back with its rows and history, but without its consumers and grants."),
      field("Name", name, "Give another if a table has this one now."),
    ],
    { verb: "Bring back", submit },
  );
}

function droppedList({ tables, truncated }, text) {
  if (tables.length === 0 && !truncated) {
    return empty("check", "No dropped tables", [
      "A dropped table can be brought back from here within its ",
      h("code", "lakegate.history.retain"),
      ".",
    ]);
  }
  const byName = Map.groupBy(tables, ({ table }) => table);
  const matches = tables.filter(({ table }) => table.toLowerCase().includes(text.toLowerCase()));
  const action = (dropped) => {
    if (byName.get(dropped.table)[0] !== dropped)
      return h("span.muted", "First bring back the later one");
    if (!may("admin", dropped.table)) return h("span.muted", "Needs the admin grant");
    return h("button", { onclick: () => offerUndrop(dropped) }, "Bring back…");
  };
  const left = ({ until }) => duration(Math.max(1000, Date.parse(until) - now()));
  const columns = [
    ["Table", ({ table }) => h("b", table), "prose"],
    ["Dropped (UTC)", ({ dropped }) => time(dropped), "muted"],
    ["Recoverable until (UTC)", (dropped) => time(dropped.until)],
    [
      "Its files",
      (dropped) =>
        dropped.purge
          ? h("span.bad", `Are deleted in ${left(dropped)}`)
          : ["Stay at ", h("code", dropped.location)],
      "prose",
    ],
    ["Action", action, "number"],
  ];
  return [
    matches.length === 0
      ? empty("search", "No dropped table matches")
      : stackedGrid("Dropped tables", columns, matches.slice(0, MAX_SHOWN)),
    matches.length > MAX_SHOWN &&
      quiet(`Filter to see the other ${count(matches.length - MAX_SHOWN)}.`),
    truncated && quiet(["Earlier drops are not listed. Use ", h("code", "lakegate undrop"), "."]),
  ];
}

export function droppedPage(signal) {
  const label = "Filter by name";
  const filter = input({
    type: "search",
    placeholder: label,
    "aria-label": label,
    oninput: () => list.refresh(),
  });
  const list = live(
    signal,
    REFRESH_MS,
    () => get("api/v1/dropped-tables", { signal }),
    (reply) => h(".card", droppedList(reply, filter.value.trim())),
  );
  return [heading("Dropped tables", "Those that can still be brought back.", filter), list];
}
