// What is wrong with a table and why: alerts, conflicts, writers and mirrors.

import { alertList } from "./alerts.js";
import { get, may, post } from "./api.js";
import { h } from "./dom.js";
import {
  ago,
  bytes,
  capital,
  compact,
  count,
  duration,
  NONE,
  plural,
  rowCount,
  time,
  words,
} from "./format.js";
import { apiPath, pageOf } from "./names.js";
import { countedOn, silentNodes } from "./nodes.js";
import {
  acting,
  badge,
  card,
  copyButton,
  figures,
  grid,
  live,
  notice,
  quiet,
  toast,
  unlessZero,
  withCode,
} from "./widgets.js";

const REFRESH_MS = 2000;
// Describing a table reads all its manifests.
const DESCRIBE_MS = 6000;
const CONFLICTS_AT_FIRST = 5;

function summary(name, table, activity) {
  // From the same reply as the rows, so that a publish moves rows from one figure to the other.
  const backlog = table.staged.rows;
  const { rebased, refused, direct } = activity.commits;
  const letters = activity["dead-letters"];
  return figures([
    ["Rows", rowCount(table.rows), plural(table.snapshots, "snapshot")],
    [
      "Size",
      bytes(table["size-bytes"]),
      h("a", { href: pageOf(name, "files") }, plural(table["data-files"], "data file")),
    ],
    [
      "Rows in",
      `${compact(activity["rows-per-second"])}/s`,
      `${compact(activity.rows)} since start`,
    ],
    [
      "Backlog",
      count(backlog),
      backlog === 0
        ? "none waiting"
        : activity["freshness-ms"] > 0 && `oldest ${duration(activity["freshness-ms"])}`,
    ],
    [
      "Engine commits",
      count(direct + rebased),
      [`${compact(rebased)} rebased, `, unlessZero(refused, (n) => `${compact(n)} refused`, "bad")],
    ],
    [
      "Dead letters",
      count(letters),
      h("a", { href: pageOf(name, "dead-letters") }, "See reasons"),
      letters ? "warning" : "",
    ],
  ]);
}

/** Engines need a refusal to begin with the requirement that failed. People need what follows. */
function gist(reason) {
  const text = reason
    .replace(/^.*?It cannot be rebased: /s, "")
    .replace(/commit \d+ \((\w+) at [^)]*\)/, "a concurrent $1")
    .replace(/ \(partition \(unpartitioned\), file .*/s, "")
    .replace(/, file \S+\)$/, ")");
  return capital(text);
}

function conflictItem({ reason, writer, principal, "time-ms": at, "request-id": request }, now) {
  return h(
    "details",
    { "data-key": `${at} ${request}` },
    h("summary", h("time", ago(at, now)), h("span.gist", gist(reason)), h("span.name", writer)),
    h("p", reason),
    h(
      "small",
      [`${time(at)} UTC`, principal, request && `request ${request}`].filter(Boolean).join(" · "),
    ),
  );
}

function conflicts(activity) {
  const { conflicts: all, "time-ms": now } = activity;
  const list = (items) =>
    h(
      ".events",
      items.map((conflict) => conflictItem(conflict, now)),
    );
  const more = all.slice(CONFLICTS_AT_FIRST);
  return card(
    "Recent conflicts",
    all.length === 0
      ? quiet("No commit has been refused.")
      : [
          list(all.slice(0, CONFLICTS_AT_FIRST)),
          more.length > 0 && h("details", h("summary", `${more.length} earlier`), list(more)),
        ],
    countedOn(activity),
  );
}

function writers(activity) {
  const { writers: all, "time-ms": now } = activity;
  const key = (writer) => JSON.stringify([writer.kind, writer.name, writer.principal]);
  return card(
    "Writers",
    all.length === 0
      ? quiet("Nothing has written.")
      : grid(
          "Writers",
          [
            [
              "Writer",
              (writer) => [
                h("span.name", { title: writer.name }, writer.name || "unnamed"),
                writer.principal && h("span.why", `as ${writer.principal}`),
              ],
            ],
            ["Through", (writer) => badge("plain", writer.kind)],
            ["Rows", (writer) => unlessZero(writer.rows), "number"],
            ["Commits", ({ commits }) => unlessZero(commits.direct + commits.rebased), "number"],
            ["Rebased", ({ commits }) => unlessZero(commits.rebased), "number"],
            ["Refused", ({ commits }) => unlessZero(commits.refused, count, "bad"), "number"],
            [
              "Dead letters",
              (writer) => unlessZero(writer["dead-letters"], count, "bad"),
              "number",
            ],
            ["Last seen", (writer) => ago(writer["last-ms"], now), "number muted"],
          ],
          all.toSorted((a, b) => key(a).localeCompare(key(b))),
          key,
        ),
    countedOn(activity),
  );
}

function mirrors(table) {
  const all = Object.entries(table.mirrors ?? {}).map(([format, mirror]) => ({
    format,
    ...mirror,
  }));
  return card(
    "Mirrors",
    all.length === 0
      ? quiet([
          "None. Set ",
          h("code", "lakegate.mirrors"),
          " to read this table as Delta, Hudi or Paimon too.",
        ])
      : grid(
          "Mirrors",
          [
            ["Format", (mirror) => h("b", words(mirror.format))],
            [
              "Status",
              (mirror) => [badge(mirror.status), mirror.reason && h("p.reason", mirror.reason)],
            ],
            ["Lag", (mirror) => unlessZero(mirror["lag-ms"], duration), "number"],
            ["Version", (mirror) => mirror.version ?? NONE, "number"],
            ["Kept for it", (mirror) => unlessZero(mirror["pinned-bytes"], bytes), "number"],
            [
              "Read at",
              ({ location, format }) =>
                h(
                  ".inline",
                  h("code.name", { title: location }, location),
                  copyButton(location, `Copy the location for ${format}`),
                ),
            ],
          ],
          all,
          (mirror) => mirror.format,
        ),
  );
}

function setAside(name, batches) {
  const replay = acting(async () => {
    await post(apiPath(name, "/replay"));
    toast("The rows are published.");
  });
  return (
    batches.length > 0 &&
    card(
      "Rows set aside",
      grid(
        "Rows set aside",
        [
          ["Batch", (batch) => batch.ticket],
          ["Rows", (batch) => count(batch.rows), "number"],
          ["Reason", (batch) => batch.reason, "prose"],
        ],
        batches,
      ),
      may("write", name) && h("button", { onclick: replay }, "Replay"),
    )
  );
}

/** A source's error counts before it has raised an alert, which only some callers may see. */
function troubleWithoutAlert({ trouble, status, alerts, "failing-source": source }) {
  const isTold = alerts.some((alert) => (source ? alert.source : alert.title === trouble));
  if (!trouble || isTold) return null;
  if (!source) return notice(status, `${trouble}.`);
  const link = h("a", { href: "#/sources" }, source.name);
  return notice("warning", "It does not follow its source ", link, ": ", withCode(source.error));
}

export function healthTab(signal, name) {
  let table = null;
  let failure = null;
  let describedAt = -Infinity;
  const load = async () => {
    const activity = await get(apiPath(name, "/activity"), { query: { cluster: true }, signal });
    if (performance.now() - describedAt > DESCRIBE_MS) {
      // With storage down this fails, just when the alerts matter most.
      await get(apiPath(name), { signal }).then(
        (described) => ([table, failure] = [described, null]),
        (error) => (failure = error),
      );
      describedAt = performance.now();
    }
    return activity;
  };
  return live(signal, REFRESH_MS, load, (activity) => [
    silentNodes(activity),
    alertList(activity.alerts, name),
    troubleWithoutAlert(activity),
    failure && notice("critical", `The table cannot be read: ${failure.message}`),
    table && [
      table.warnings.map((warning) => notice("warning", withCode(capital(warning)))),
      summary(name, table, activity),
      setAside(name, table["set-aside"]),
    ],
    conflicts(activity),
    writers(activity),
    table && mirrors(table),
  ]);
}
