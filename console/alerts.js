// The alerts that are firing: what is wrong, where, since when, and what to do.

import { h, icon } from "./dom.js";
import { duration } from "./format.js";
import { pageOf } from "./names.js";
import { now } from "./pulse.js";
import { badge, toneOf, withCode } from "./widgets.js";

const SHOWN_AT_FIRST = 4;

function alertItem(alert, pageTable) {
  const { name, table, source, node, severity } = alert;
  return h(
    "li.alert",
    { class: toneOf(severity), "data-key": JSON.stringify([name, table, source, node]) },
    icon("alert"),
    h(
      "",
      h(
        "h3",
        alert.title,
        table && table !== pageTable && h("a", { href: pageOf(table) }, table),
        source && h("a", { href: "#/sources" }, `source ${source}`),
      ),
      h("p", alert.cause, node && h("span.why", `on ${node}`)),
      alert.action && h("p.action", h("b", "What to do: "), withCode(alert.action)),
    ),
    h(".when", badge(severity), `for ${duration(Math.max(1000, now() - alert["since-ms"]))}`),
  );
}

/** `pageTable` is the table whose page this is, if any. */
export function alertList(alerts, pageTable) {
  const item = (alert) => alertItem(alert, pageTable);
  const more = alerts.slice(SHOWN_AT_FIRST);
  return (
    alerts.length > 0 &&
    h(
      "section.alerts",
      { "aria-label": "Active alerts", "data-key": "alerts" },
      h("ul", alerts.slice(0, SHOWN_AT_FIRST).map(item)),
      more.length > 0 && h("details", h("summary", `${more.length} more`), h("ul", more.map(item))),
    )
  );
}
