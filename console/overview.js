// The first page: what is wrong, what the server is doing, and its busiest tables.

import { alertList } from "./alerts.js";
import { may } from "./api.js";
import { timeChart } from "./charts.js";
import { h, patch } from "./dom.js";
import { bytes, clock, compact, count, duration, plural } from "./format.js";
import { silentNodes } from "./nodes.js";
import { isBlind, now, onPulse, pulse } from "./pulse.js";
import { tableSearch } from "./table_search.js";
import { firstSteps, tableGrid } from "./tables.js";
import { uploadButton } from "./upload.js";
import { card, choice, heading, loading, problem } from "./widgets.js";

const MAX_TABLES = 10;
// The server lists no more in an overview.
const MAX_LISTED = 200;
const SEARCH_MS = 30e3;
const SPANS = [
  [60e3, "1 min"],
  [300e3, "5 min"],
  [600e3, "10 min"],
];
// A rate is shown as the mean of this many points, since one second's jumps about.
const SMOOTHING = 5;

// Each series is [name in the history, colour, label]. `alert` marks the tile while it fires.
const TILES = [
  {
    title: "Rows in",
    unit: "/s",
    format: compact,
    floor: 10,
    series: [["rows-per-second", "accent"]],
  },
  {
    title: "Bytes in",
    unit: "/s",
    format: bytes,
    floor: 1024,
    isBinary: true,
    series: [["bytes-per-second", "accent"]],
  },
  {
    title: "Acknowledgement p99",
    alert: "LakegateSlowAcknowledgements",
    hint: "In a cluster, that of the slowest node",
    format: duration,
    floor: 10,
    isLevel: true,
    series: [["ack-p99-ms", "violet"]],
  },
  {
    title: "Freshness",
    alert: "LakegateTableStale",
    hint: "The age of the oldest acknowledged row that is not published yet",
    format: duration,
    floor: 1000,
    isLevel: true,
    series: [["freshness-ms", "violet"]],
  },
  {
    title: "Backlog",
    hint: "Acknowledged rows that are not published yet",
    unit: "rows",
    format: compact,
    floor: 10,
    isLevel: true,
    series: [["backlog-rows", "blue"]],
  },
  {
    title: "Engine commits",
    alert: "LakegateCommitQueueLong",
    unit: "/s",
    format: compact,
    series: [["commits-per-second", "ok"]],
  },
  {
    title: "Conflicts a second",
    hint: "Stale commits a second that the server replayed, and those it had to refuse",
    format: compact,
    series: [
      ["rebased-per-second", "blue", "rebased"],
      ["refused-per-second", "critical", "refused"],
    ],
  },
  {
    title: "Storage throttling",
    alert: "LakegateStorageThrottled",
    unit: "/s",
    format: compact,
    series: [["throttles-per-second", "warning"]],
  },
];

let spanMs = SPANS[1][0];

const smoothed = (points) =>
  points.map((point, index) => {
    const recent = points.slice(Math.max(0, index + 1 - SMOOTHING), index + 1);
    return point == null ? null : recent.reduce((sum, each) => sum + each) / recent.length;
  });

function tile(signal, { title, hint, alert, unit, format, series, isLevel, floor, isBinary }) {
  const values = h(".values");
  const moment = h("time");
  let data = [[], ...series.map(() => [])];
  let pointed = null;
  const drawValues = () => {
    const at = data[0][pointed];
    patch(moment, at && clock(at));
    patch(
      values,
      series.map(([, colour, label], index) => {
        const points = data[index + 1];
        return h(
          "span",
          h(
            "b",
            format(
              at ? points[pointed] : points.slice(-SMOOTHING).findLast((point) => point != null),
            ),
          ),
          h("small", label && h("i.dot", { class: colour }), label ?? unit),
        );
      }),
    );
  };
  const chart = timeChart(signal, {
    label: `${title} over time`,
    colours: series.map(([, colour]) => colour),
    height: 112,
    sync: "overview",
    format,
    floor,
    isBinary,
    onPoint: (index) => {
      pointed = index;
      drawValues();
    },
  });
  const element = h(
    "section.card.tile",
    { "aria-label": title },
    h("header", h("h2", { title: hint }, title), moment),
    values,
    chart,
  );
  element.show = ({ history, alerts }, from, to) => {
    const firing = alerts.find(({ name }) => name === alert);
    element.className = `card tile ${firing ? `firing ${firing.severity}` : ""}`;
    data = [
      history["time-ms"],
      ...series.map(([name]) => (isLevel ? history[name] : smoothed(history[name]))),
    ];
    chart.show(data, from, to);
    drawValues();
  };
  return element;
}

/** `total` is the number of tables, if that is known yet. */
function verdict({ alerts, tables, nodes }, total) {
  if (isBlind()) return [h("i.dot.critical"), "The state database cannot be read"];
  const troubled = tables.filter((table) => table.trouble).length;
  const silent = nodes.filter((node) => node.error).length;
  const tone = alerts[0]?.severity ?? (troubled > 0 || silent > 0 ? "warning" : "ok");
  const parts = [
    alerts.length > 0 ? plural(alerts.length, "active alert") : !troubled && "No active alerts",
    troubled > 0
      ? `${count(troubled)}${troubled === MAX_LISTED ? " or more" : ""} ${troubled === 1 ? "table" : "tables"} in trouble`
      : total != null && plural(total, "table"),
    nodes.length > 0 && `${silent > 0 ? `${nodes.length - silent} of ` : ""}${nodes.length} nodes`,
  ];
  return [h("i.dot", { class: tone }), parts.filter(Boolean).join(" · ")];
}

/** By trouble, then load, then name: unlike the time of the last write, that holds still. */
function steadily(tables) {
  const rank = (table) => ["critical", "warning", "ok"].indexOf(table.status);
  const isIdle = (table) => !(now() - table["last-write-ms"] < 60e3);
  return tables.toSorted(
    (a, b) => rank(a) - rank(b) || isIdle(a) - isIdle(b) || a.name.localeCompare(b.name),
  );
}

export function overviewPage(signal) {
  const status = h("span.verdict");
  const top = h(".stack");
  const bottom = h(".stack");
  const tiles = TILES.map((definition) => tile(signal, definition));
  const charts = h(".tiles", tiles);
  // Among very many tables the overview neither counts them nor has all idle ones.
  const search = tableSearch(signal, MAX_TABLES, () => draw(), SEARCH_MS);

  const draw = () => {
    const { overview, error } = pulse;
    charts.hidden = !overview || !may("read");
    if (!overview) return patch(top, error ? h(".card", problem(error, pulse.refresh)) : loading());
    const { history } = overview;
    const isPartial = overview["table-count"] == null && !isBlind();
    if (isPartial && !search.refresh) search.show({});
    const found = isPartial ? search.page : null;
    const listed = new Set(overview.tables.map((table) => table.name));
    const tables = [
      ...overview.tables,
      ...(found?.tables ?? []).filter(({ name }) => !listed.has(name)),
    ];
    const total = overview["table-count"] ?? found?.count;
    const to = history["time-ms"].at(-1) ?? overview["time-ms"];
    // A young server fills the width with what it has.
    const from = Math.max(to - spanMs, Math.min(history["time-ms"][0] ?? to, to - SPANS[0][0]));
    for (const element of tiles) element.show(overview, from, to);
    patch(status, error ? [h("i.dot"), "Not connected"] : verdict(overview, total));
    patch(
      top,
      silentNodes(overview),
      alertList(overview.alerts),
      (total === 0 || isBlind()) && h(".card", firstSteps()),
    );
    patch(
      bottom,
      tables.length > 0 &&
        card(
          "Tables",
          tableGrid(steadily(tables.slice(0, MAX_TABLES))),
          h("a", { href: "#/tables" }, "All tables"),
        ),
    );
  };
  onPulse(signal, draw);
  const span = choice("Time span", SPANS, spanMs, (chosen) => {
    spanMs = chosen;
    draw();
  });
  return [heading("Overview", status, may("read") && span, uploadButton()), top, charts, bottom];
}
