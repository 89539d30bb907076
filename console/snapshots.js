// A table's history, as a chart and as a timeline from which commits are undone.

import { get, may } from "./api.js";
import { timeChart } from "./charts.js";
import { h, patch } from "./dom.js";
import { FOLLOWS } from "./following.js";
import { compact, exactTime, NONE, plural, rowCount, time } from "./format.js";
import { withMetadata } from "./metadata.js";
import { apiPath, pageOf } from "./names.js";
import { paged, stackedGrid } from "./paging.js";
import { offerRestore, offerRevert, rowsChange } from "./undo.js";
import { acting, badge, card, dialog, empty, facts } from "./widgets.js";

const PAGE = 100;

/** Gives a function that loads a page of commits. `commits` gathers them, newest first. */
function commitLoader(signal, name, commits) {
  let isAll = false;
  return async (offset) => {
    while (!isAll && commits.length <= offset + PAGE) {
      // Commits may share a millisecond, so a request overlaps the one before.
      const until = commits.at(-1)?.time;
      const seen = commits.filter((commit) => commit.time <= until).length;
      const query = { "as-of": until, limit: seen + PAGE + 1 };
      const { snapshots } = await get(apiPath(name, "/history"), { query, signal });
      const ids = new Set(commits.map((commit) => commit["snapshot-id"]));
      commits.push(...snapshots.filter((each) => !ids.has(each["snapshot-id"])).reverse());
      isAll = snapshots.length < query.limit;
    }
    return { items: commits.slice(offset, offset + PAGE), hasMore: commits.length > offset + PAGE };
  };
}

/**
 * The commits that a restore took back, or that are a branch's. Those older than a gap in the line
 * of parents cannot be judged, and are left out.
 */
function outsideMain(commits, head) {
  const outside = new Set();
  let wanted = head;
  let passed = [];
  for (const commit of commits) {
    if (commit["snapshot-id"] !== wanted) {
      if (wanted === head || wanted == null) outside.add(commit);
      else passed.push(commit);
      continue;
    }
    for (const each of passed) outside.add(each);
    passed = [];
    wanted = commit["parent-snapshot-id"];
  }
  return outside;
}

function growth(signal, metadata, commits) {
  const byId = new Map(commits.map((commit) => [commit["snapshot-id"], commit]));
  // The log has the time at which each snapshot became current, which a restore repeats.
  const ordered = (metadata["snapshot-log"] ?? [])
    .filter((entry) => byId.has(entry["snapshot-id"]))
    .map((entry) => ({ ...byId.get(entry["snapshot-id"]), ...entry }))
    .sort((a, b) => a["timestamp-ms"] - b["timestamp-ms"]);
  if (ordered.length < 2) return null;
  const times = ordered.map((commit) => commit["timestamp-ms"]);
  const rows = ordered.map((commit) => (commit.rows == null ? null : Number(commit.rows)));
  const caption = h("span");
  const onPoint = (index) =>
    patch(
      caption,
      index == null
        ? `${time(times[0])} to ${time(times.at(-1))} UTC`
        : `${time(times[index])} UTC · ${ordered[index].operation} · ${rows[index] == null ? "rows not counted" : plural(rows[index], "row")}`,
    );
  const chart = timeChart(signal, {
    label: "Rows in each snapshot",
    colours: ["accent"],
    format: compact,
    height: 160,
    floor: 5,
    isStepped: true,
    onPoint,
  });
  chart.show([times, rows], times[0], Math.max(times.at(-1), times[0] + 1));
  onPoint(null);
  return card("Rows over time", h(".padded", chart), caption);
}

function showSummary(commit) {
  dialog(
    `Snapshot ${commit["snapshot-id"]}`,
    facts([["parent", commit["parent-snapshot-id"] ?? NONE], ...Object.entries(commit.summary)]),
  );
}

async function timeline(signal, name, metadata, reload) {
  const commits = [];
  const mayUndo = may("write", name) && !metadata.properties?.[FOLLOWS];
  const render = (page) => {
    const head = commits.find(({ refs }) => refs.includes("main"));
    const outside = outsideMain(commits, head?.["snapshot-id"] ?? metadata["current-snapshot-id"]);
    const operation = (commit) => {
      const { "lakegate.command": command } = commit.summary;
      return h(
        ".inline.wrap",
        badge(commit.operation || "unknown"),
        command && command !== commit.operation && badge("plain", command),
        commit.refs.map((ref) =>
          badge("queued", metadata.refs?.[ref]?.type === "tag" ? `tag ${ref}` : ref),
        ),
        outside.has(commit) && badge("plain", "not in main"),
      );
    };
    const actions = (commit) => {
      const button = (text, offer) =>
        h("button", { onclick: acting(() => offer(signal, name, commit, reload)) }, text);
      const changesRows = commit["added-rows"] !== 0 || commit["deleted-rows"] !== 0;
      return h(
        ".inline",
        h("a", { href: pageOf(name, "data", { snapshot: commit["snapshot-id"] }) }, "View rows"),
        mayUndo && changesRows && !outside.has(commit) && button("Revert…", offerRevert),
        mayUndo && commit !== head && button("Restore…", offerRestore),
      );
    };
    const columns = [
      [
        "Committed (UTC)",
        (commit) => [
          h("", exactTime(commit.time)),
          h(
            "button.link.muted",
            { onclick: () => showSummary(commit), title: "Show its summary" },
            h("code", commit["snapshot-id"]),
          ),
        ],
        "timeline",
      ],
      ["Operation", operation],
      ["Author", (commit) => commit.author || NONE, "prose"],
      ["Rows", rowsChange, "number"],
      ["Total rows", (commit) => rowCount(commit.rows), "number"],
      ["Actions", actions, "narrow"],
    ];
    return stackedGrid("Commits", columns, page);
  };
  const list = await paged(PAGE, commitLoader(signal, name, commits), render);
  if (commits.length === 0)
    return h(".card", empty("inbox", "No snapshots yet", "The first commit makes one."));
  return [
    growth(signal, metadata, commits),
    card(
      "Timeline",
      list,
      mayUndo && "Revert takes back one commit. Restore takes back all after it.",
    ),
  ];
}

export function snapshotsTab(signal, name) {
  return withMetadata(signal, name, (metadata, reload) => timeline(signal, name, metadata, reload));
}
