// Reverting one commit, and restoring a table to one. Each shows its dry run first.

import { get, post } from "./api.js";
import { fill, h } from "./dom.js";
import { capital, count, exactTime, plural, rowCount } from "./format.js";
import { apiPath } from "./names.js";
import { figures, formDialog, notice, toast } from "./widgets.js";

const CONFLICT = 409;
const MAX_NAMED_COMMITS = 6;

export function rowsChange({ "added-rows": added, "deleted-rows": deleted }) {
  if (added == null) return rowCount(null);
  if (added === 0 && deleted === 0) return h("span.faint", "no change");
  return [
    added > 0 && h("span.good", `+${count(added)}`),
    deleted !== 0 &&
      h("span.bad", deleted == null ? " deletes not counted" : ` −${count(deleted)}`),
  ];
}

const about = (commit) => [
  h("b", commit.operation),
  ` of ${exactTime(commit.time)} UTC`,
  commit.author && ` by ${commit.author}`,
];

/**
 * `preview()` gives the dialog's `content`, and the `query` with which the server does no more than
 * that shows. If it refuses because the table has changed, the dialog shows a new preview.
 */
async function confirmUndo(signal, title, path, { verb, preview, onDone }) {
  let shown = await preview();
  if (signal.aborted) return;
  const content = h(".stack", shown.content);
  const submit = async () => {
    try {
      onDone(await post(path, { query: shown.query }));
    } catch (error) {
      if (error.status !== CONFLICT) throw error;
      shown = await preview();
      fill(content, shown.content);
      throw new Error(
        "The table has changed since the preview, so nothing was done. Check the new figures, and confirm again. If it keeps changing, pause its writers.",
      );
    }
  };
  formDialog(title, content, { verb, isDangerous: true, submit });
}

export function offerRevert(signal, name, commit, onDone) {
  const path = apiPath(name, "/revert");
  const preview = async () => {
    const query = { snapshot: commit["snapshot-id"] };
    const dryRun = () => post(path, { query: { ...query, "dry-run": true }, signal });
    let conflict = null;
    const plan = await dryRun().catch((error) => {
      if (error.status !== CONFLICT) throw error;
      conflict = error.message.replace(/\. Revert those commits first.*/s, ".");
      query["skip-conflicts"] = true;
      return dryRun();
    });
    if (plan["deleted-rows"] + plan["added-rows"] === 0)
      throw new Error(`There is nothing to revert: ${conflict ?? "the commit changed no rows."}`);
    // A whole revert takes exactly the commit's rows on any head, so it works beside other writers.
    if (conflict) query["if-head"] = plan["previous-snapshot-id"];
    const content = [
      h("p", "This takes back the ", about(commit), ". Later commits stay."),
      conflict && notice("warning", capital(conflict), " Such rows stay as they are."),
      figures([
        [
          "Rows to delete",
          count(plan["deleted-rows"]),
          null,
          plan["deleted-rows"] > 0 && "critical",
        ],
        ["Rows to bring back", count(plan["added-rows"])],
      ]),
      h("p.muted", "The revert is a commit of its own, which you can revert in turn."),
    ];
    return { query, content };
  };
  return confirmUndo(signal, `Revert a commit: ${name}`, path, {
    verb: "Revert",
    preview,
    onDone: (done) => {
      toast(
        `The revert deleted ${plural(done["deleted-rows"], "row")} and brought back ${count(done["added-rows"])}.`,
      );
      onDone();
    },
  });
}

/** The commits behind `head` that are not behind `target`, newest first, as far as `commits` go. */
function takenBack(commits, head, target) {
  const byId = new Map(commits.map((commit) => [commit["snapshot-id"], commit]));
  const kept = new Set();
  for (let id = target; id != null; id = byId.get(id)?.["parent-snapshot-id"]) kept.add(id);
  const lost = [];
  let id = head;
  for (; byId.has(id) && !kept.has(id); id = lost.at(-1)["parent-snapshot-id"])
    lost.push(byId.get(id));
  return { lost, isWhole: id == null || kept.has(id) };
}

function losses({ lost, isWhole }) {
  if (lost.length === 0 && isWhole) return h("p", "No commit is taken back.");
  const sum = (key) =>
    isWhole && lost.every((commit) => commit[key] != null)
      ? lost.reduce((total, commit) => total + commit[key], 0)
      : null;
  const [added, deleted] = [sum("added-rows"), sum("deleted-rows")];
  const unnamed = lost.length - MAX_NAMED_COMMITS;
  return [
    h(
      "p",
      h("b", `It takes back ${isWhole ? "" : "at least "}${plural(lost.length, "commit")}`),
      added != null && `, which added ${plural(added, "row")}`,
      added != null && deleted > 0 && ` and removed ${count(deleted)}`,
      ".",
    ),
    h(
      "ul.commits",
      { "aria-label": "Commits to take back" },
      lost
        .slice(0, MAX_NAMED_COMMITS)
        .map((commit) => h("li", h("span", about(commit)), h("span", rowsChange(commit)))),
    ),
    unnamed > 0 && h("p", h("b", `And ${count(unnamed)} more, which are not listed.`)),
  ];
}

export function offerRestore(signal, name, commit, onDone) {
  const path = apiPath(name, "/rollback");
  const snapshot = commit["snapshot-id"];
  const preview = async () => {
    const plan = await post(path, { query: { snapshot, "dry-run": true }, signal });
    const head = plan["previous-snapshot-id"];
    const { snapshots } = await get(apiPath(name, "/history"), { signal });
    const content = [
      h("p", "This makes the table what it was just after the ", about(commit), "."),
      figures([
        ["Rows now", rowCount(plan["previous-rows"])],
        ["Rows afterwards", rowCount(plan.rows)],
      ]),
      losses(takenBack(snapshots, head, snapshot)),
      head != null &&
        h("p.muted", "To undo it, restore snapshot ", h("code", head), " while history keeps it."),
    ];
    return { query: { snapshot, "if-head": head ?? 0 }, content };
  };
  return confirmUndo(signal, `Restore the table: ${name}`, path, {
    verb: "Restore",
    preview,
    onDone: () => {
      toast(`The table is restored to ${exactTime(commit.time)} UTC.`);
      onDone();
    },
  });
}
