// A table's maintenance: what comes next, past jobs, and running a task after a dry run.

import { get, may, post, session } from "./api.js";
import { h } from "./dom.js";
import { ago, bytes, capital, count, plural, rowCount, time, words } from "./format.js";
import { apiPath } from "./names.js";
import { now } from "./pulse.js";
import { droppedPartitions, removalDialog } from "./removal.js";
import {
  acting,
  badge,
  card,
  figures,
  formDialog,
  grid,
  live,
  notice,
  quiet,
  toast,
} from "./widgets.js";

const JOBS_MS = 2000;
// The forecast plans every task.
const FORECAST_MS = 15e3;
const DELETING_TASKS = ["expire-partitions", "expire-snapshots", "remove-orphans"];

const amounts = (report) =>
  Object.entries(report ?? {})
    .filter(([, value]) => typeof value === "number" && value > 0)
    .map(([key, value]) => [words(key), key.endsWith("bytes") ? bytes(value) : count(value)]);

function outcome(report) {
  const { files, bytes: size, "new-files": newFiles, "new-bytes": newSize, ...rest } = report ?? {};
  const isRewrite = files > 0 && size > 0 && newFiles > 0 && newSize > 0;
  const parts = [
    isRewrite &&
      `${plural(files, "file")} (${bytes(size)}) into ${count(newFiles)} (${bytes(newSize)})`,
    ...amounts(isRewrite ? rest : report).map(
      ([label, value]) => `${label.toLowerCase()} ${value}`,
    ),
  ];
  return parts.filter(Boolean).join(", ") || (report?.note ?? "nothing to do");
}

const readable = (text) =>
  capital(text.replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, (at) => `${time(at)} UTC`));

async function follow(signal, name, job, onChange) {
  try {
    while (job.status === "queued" || job.status === "running") {
      job = await get(apiPath(name, `/jobs/${job.job}`), { query: { wait: true }, signal });
    }
    if (job.error) throw new Error(job.error);
    toast(`${words(job.task)} is done: ${outcome(job.result)}.`);
  } catch (error) {
    if (signal.aborted) return;
    toast(`${words(job.task)}: ${error.message}`, "critical");
  }
  onChange();
}

function findings(plan) {
  const found = amounts(plan);
  if (found.length === 0)
    return h("p", `A dry run finds nothing to do${plan?.note ? `: ${plan.note}` : ""}.`);
  if (plan.rows === null) found.push(["Rows", rowCount(null)]);
  return [h("p", "A dry run finds this to do:"), figures(found), droppedPartitions(plan)];
}

async function offerTask(name, task, onChange) {
  const path = apiPath(name, `/maintenance/${task}`);
  const address = location.hash;
  // Not the page's signal, since a job's outcome is worth telling on any page.
  const { signal } = session;
  const preview = () => post(path, { query: { "dry-run": true }, signal });
  const plan = await preview();
  if (location.hash !== address) return;
  const title = `${words(task)}: ${name}`;
  const verb = "Run now";
  const start = async (query) => {
    follow(signal, name, await post(path, { query, signal }), onChange);
    onChange();
  };
  if (!DELETING_TASKS.includes(task))
    return formDialog(title, findings(plan.result), { verb, submit: () => start({}) });
  removalDialog(title, plan, {
    action: () => ({ verb, isDangerous: true }),
    preview,
    differs: (fresh, shown) => fresh.fingerprint !== shown.fingerprint,
    render: ({ result }) => findings(result),
    // The job compares again as it commits.
    submit: ({ fingerprint }) => start({ "if-fingerprint": fingerprint }),
  });
}

/** Why the server would refuse the task. A writer may only hasten what the rules do anyway. */
function obstacle(name, task, mode) {
  if (may("admin", name)) return null;
  if (task === "remove-orphans") return "Needs the admin grant on this table";
  if (task.startsWith("expire-") && mode === "off")
    return "Needs the admin grant while this table's maintenance is off";
  return may("write", name) ? null : "Needs the write grant on this table";
}

function taskButton(name, task, onChange, { text, mode }) {
  const reason = obstacle(name, task, mode);
  return h(
    "button",
    {
      disabled: reason !== null,
      title: reason,
      "aria-label": text ? null : `Run ${task}`,
      onclick: acting(() => offerTask(name, task, onChange)),
    },
    text ?? "Run…",
  );
}

export const compactButton = (name, onChange) =>
  taskButton(name, "compact", onChange, { text: "Compact…" });

function forecast(name, { mode, health, next }, onChange) {
  return [
    health.problem && notice("critical", health.problem),
    figures([
      ["Mode", words(mode)],
      ...["small-files", "unmerged-deletes", "manifests", "files-to-delete"].map((key) => [
        words(key),
        count(health[key]),
      ]),
    ]),
    card(
      "Tasks",
      grid(
        "Tasks",
        [
          ["Task", ([task]) => h("b", words(task))],
          [
            "Next",
            ([, text]) =>
              h("span", { class: text.startsWith("blocked") ? "bad" : "muted" }, readable(text)),
            "prose wide",
          ],
          [
            "Action",
            ([task]) => task !== "delete-files" && taskButton(name, task, onChange, { mode }),
            "number",
          ],
        ],
        Object.entries(next),
        ([task]) => task,
      ),
    ),
  ];
}

function jobList({ jobs }) {
  const isFinished = (job) => job.status === "done" || job.status === "failed";
  return card(
    "Jobs",
    jobs.length === 0
      ? quiet("No job has run on this table.")
      : grid(
          "Jobs",
          [
            ["Job", (job) => job.job, "number muted narrow"],
            ["Task", (job) => h("b", words(job.task))],
            ["Status", (job) => badge(job.status)],
            ["Started by", (job) => (job.automatic ? "Schedule" : "Command"), "muted"],
            [
              "Result",
              (job) =>
                job.error ? h("span.bad", job.error) : isFinished(job) && outcome(job.result),
              "prose wide",
            ],
            [
              "Updated",
              (job) =>
                h(
                  "time",
                  { title: `${time(job.updated)} UTC` },
                  ago(Date.parse(job.updated), now()),
                ),
              "number muted",
            ],
          ],
          jobs.toSorted((a, b) => Number(b.job - a.job)),
          (job) => job.job,
        ),
  );
}

export function maintenanceTab(signal, name) {
  const refresh = () => Promise.all([tasks.refresh(), jobs.refresh()]);
  const tasks = live(
    signal,
    FORECAST_MS,
    () => get(apiPath(name), { signal }),
    (table) => forecast(name, table.maintenance, refresh),
  );
  const jobs = live(signal, JOBS_MS, () => get(apiPath(name, "/jobs"), { signal }), jobList);
  return [tasks, jobs];
}
