// Sends a file to a table, after showing what a dry run makes of it.

import { ApiError, authorization, failure, may, parse, session } from "./api.js";
import { fill, h, icon } from "./dom.js";
import { bytes, plural } from "./format.js";
import { apiPath, pageOf, tidy } from "./names.js";
import { pulse } from "./pulse.js";
import { CHOICES, lossesIn, preview, questionsIn } from "./upload_preview.js";
import { field, formDialog, input, notice, select, toast } from "./widgets.js";

// For any other ending the server looks at the content.
const TYPES = {
  csv: "text/csv",
  tsv: "text/tab-separated-values",
  parquet: "application/vnd.apache.parquet",
};
const ENCODINGS = { gz: "gzip", zst: "zstd" };
const TYPING_PAUSE_MS = 300;
// The reading options that take text, with their labels and examples.
const TEXT_OPTIONS = {
  null: ["Text of an empty cell", "NA"],
  "text-columns": ["Columns kept as text", "zip,phone"],
  "skip-lines": ["Lines above the header", "0"],
};

function headersOf(file) {
  const endings = file.name.toLowerCase().split(".").slice(1);
  const encoding = Object.hasOwn(ENCODINGS, endings.at(-1)) ? ENCODINGS[endings.pop()] : null;
  return {
    ...(encoding && { "Content-Encoding": encoding }),
    ...(Object.hasOwn(TYPES, endings.at(-1)) && { "Content-Type": TYPES[endings.at(-1)] }),
  };
}

// Not fetch, which reports no progress. A dry run has no key.
function send(table, query, file, key, onProgress, signal) {
  return new Promise((resolve, reject) => {
    if (signal.aborted) return reject(new ApiError(0, "The upload is stopped."));
    const request = new XMLHttpRequest();
    request.open("POST", apiPath(table, `/rows?${new URLSearchParams(query)}`));
    const headers = {
      ...authorization(),
      ...headersOf(file),
      "Lakegate-File": encodeURIComponent(file.name),
      ...(key && { "Idempotency-Key": key }),
    };
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    request.onload = () =>
      request.status < 300
        ? resolve(parse(request.responseText))
        : reject(failure(request.status, request.responseText));
    const advice = key ? " Upload again: the rows will not be added twice." : "";
    request.onerror = () => reject(new ApiError(0, `The connection was lost.${advice}`));
    request.onabort = () => {
      if (key) {
        toast(
          "The upload is stopped, but its rows may have landed. Uploading the file again from this tab will not add them twice.",
          "warning",
        );
      }
      reject(new ApiError(0, "The upload is stopped."));
    };
    signal.onabort = () => request.abort();
    // A slice has no type, so the browser does not add its own guess.
    request.send(file.slice());
  });
}

/** A file keeps its key until it is acknowledged, even if the dialog or the page is opened anew. */
async function sendOnce(table, query, file, onProgress, signal) {
  const slot = `lakegate.upload ${JSON.stringify([table, file.name, file.size, file.lastModified])}`;
  const key =
    sessionStorage.getItem(slot) ??
    `console-${crypto.getRandomValues(new BigUint64Array(2)).join("-")}`;
  sessionStorage.setItem(slot, key);
  const reply = await send(table, query, file, key, onProgress, signal);
  sessionStorage.removeItem(slot);
  return reply;
}

/** A browser refuses to read a file that has changed since it was chosen, or reads its old length. */
const isUnreadable = (file) =>
  file
    .slice(-1)
    .arrayBuffer()
    .then(
      (end) => end.byteLength < Math.min(1, file.size),
      () => true,
    );

function report(target, reply) {
  const notes = [
    reply.duplicate && "This try changed nothing, so its options were not applied.",
    ...lossesIn(reply),
    reply.message,
  ].filter(Boolean);
  const added = `${reply.duplicate ? "An earlier try added" : "Added"} ${plural(reply.rows, "row")} to ${target}.`;
  toast([added, ...notes].join(" "), notes.length > 0 ? "warning" : "ok");
}

const nameFor = (file) =>
  `uploads.${
    file.name
      .toLowerCase()
      .replace(/(\.[a-z]+)?(\.gz|\.zst)?$/, "")
      .replace(/[^\p{L}\p{N}]+/gu, "_") || "file"
  }`;

/** The controls of the reading options, by option. */
const readingControls = () => ({
  ...Object.fromEntries(
    Object.entries(CHOICES).map(([option, [, values]]) => [
      option,
      select([["", "As the file shows"], ...Object.entries(values)]),
    ]),
  ),
  ...Object.fromEntries(
    Object.entries(TEXT_OPTIONS).map(([option, [, placeholder]]) => [
      option,
      input({ placeholder }),
    ]),
  ),
});

function openUpload(table, files) {
  const chooser = h("input", { type: "file", required: true });
  const name = input({ required: true, placeholder: "namespace.table", value: table });
  const keepsBad = h("input", { type: "checkbox" });
  const controls = readingControls();
  const progress = h("progress", { hidden: true, "aria-label": "Upload" });
  const chosen = h("span");
  const findings = h(".stack", { "aria-live": "polite" });
  let suggested = "";
  let hasHadFile = false;
  let transfer = new AbortController();
  let timer;

  const targetName = () => (name.value === table ? table : tidy(name.value));
  const options = () => ({
    ...Object.fromEntries(
      Object.entries(controls)
        .map(([option, { value }]) => [option, value.trim()])
        .filter(([, value]) => value),
    ),
    ...(keepsBad.checked && { "on-error": "dead-letter" }),
  });
  const onProgress = (share) => (progress.value = share);
  const readableFile = async () => {
    const [file] = chooser.files;
    if (!(await isUnreadable(file))) return file;
    choose(chooser, new DataTransfer().files);
    const message = `${file.name} has changed or moved since you chose it. Choose it again.`;
    fill(findings, notice("critical", message));
    return null;
  };
  const set = (option, value) => {
    controls[option].value = value;
    examineSoon(0);
  };
  const keepAsText = (column) =>
    set("text-columns", [controls["text-columns"].value, column].filter(Boolean).join(","));

  const examine = async (signal) => {
    const target = targetName();
    const file = await readableFile();
    if (!file) return;
    const query = { ...options(), "dry-run": true };
    const reply = await send(target, query, file, null, onProgress, signal).catch((error) => error);
    if (signal.aborted) return;
    progress.hidden = true;
    if (reply instanceof Error) {
      return fill(
        findings,
        notice("critical", reply.message),
        questionsIn([reply.message], set),
        h(
          ".actions.start",
          h("button", { type: "button", onclick: () => examineSoon(0) }, "Check again"),
        ),
      );
    }
    const isJson = /\.(nd)?jsonl?(\.gz|\.zst)?$/i.test(file.name);
    // Only CSV has the option that names the text of an empty cell, and it takes one text.
    const readAsEmpty = !isJson && !query.null && ((word) => set("null", word));
    fill(findings, preview(reply, target, { set, keepAsText, readAsEmpty }));
    upload.disabled = false;
  };
  // Nothing can be uploaded until the findings are those of the present file, name and options.
  const examineSoon = (delayMs) => {
    clearTimeout(timer);
    transfer.abort();
    transfer = new AbortController();
    upload.disabled = true;
    const isReady = chooser.files.length > 0 && targetName() !== "";
    progress.hidden = !isReady;
    fill(findings, isReady && h("p.muted", "Checking the file. Nothing is stored yet."));
    if (isReady) timer = setTimeout(examine, delayMs, transfer.signal);
  };
  for (const control of [name, keepsBad, ...Object.values(controls)])
    control.oninput = () => examineSoon(TYPING_PAUSE_MS);
  chooser.onchange = () => {
    const [file] = chooser.files;
    fill(
      chosen,
      file ? [h("b", file.name), ` ${bytes(file.size)}`] : "Choose a file, or drop it here",
    );
    // Answers are about one file. What was set before the first is meant for that one.
    if (file && hasHadFile) for (const control of Object.values(controls)) control.value = "";
    hasHadFile ||= Boolean(file);
    if (file && name.value === suggested) name.value = suggested = nameFor(file);
    examineSoon(0);
  };

  const submit = async () => {
    const target = targetName();
    const file = await readableFile();
    if (!file) throw new Error("Nothing was uploaded.");
    progress.hidden = false;
    settings.disabled = true;
    const query = { wait: "visible", ...options() };
    const reply = await sendOnce(target, query, file, onProgress, transfer.signal).finally(() => {
      progress.hidden = true;
      settings.disabled = false;
    });
    report(target, reply);
    pulse.refresh();
    const address = pageOf(target, "data");
    if (location.hash === address) dispatchEvent(new HashChangeEvent("hashchange"));
    else location.hash = address;
  };
  const settings = h(
    "fieldset.stack",
    h(
      "label.drop",
      icon("upload"),
      chosen,
      h("small", "CSV, JSON, Parquet or Arrow; also gzip or zstd"),
      chooser,
    ),
    field("Table", name, "A table that is missing is created with the file's columns."),
    findings,
    h("label.inline", keepsBad, "Keep bad rows as dead letters, instead of refusing the file"),
    h(
      "details",
      h("summary", "How the file is read"),
      h(
        ".columns",
        Object.entries({ ...CHOICES, ...TEXT_OPTIONS }).map(([option, [label]]) =>
          field(label, controls[option]),
        ),
      ),
    ),
  );
  const element = formDialog("Upload a file", [settings, progress], {
    verb: "Upload",
    isStoppable: true,
    submit,
  });
  const upload = element.querySelector("footer button:last-child");
  element.classList.add("upload");
  element.addEventListener("close", () => {
    clearTimeout(timer);
    transfer.abort();
  });
  choose(chooser, files ?? chooser.files);
}

function choose(chooser, files) {
  chooser.files = files;
  chooser.onchange();
}

const mayWrite = (table) =>
  table
    ? may("write", table)
    : may("write") || session.me.grants.some((grant) => grant.level !== "read");

export const uploadButton = (table) =>
  mayWrite(table) &&
  h(
    "button",
    { class: table ? "" : "primary", onclick: () => openUpload(table) },
    icon("upload"),
    table ? "Add rows" : "Upload a file",
  );

/** Lets a file be dropped anywhere. `currentTable` gives the table on show, if any. */
export function acceptDrops(signal, currentTable) {
  const onDrag = (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", event.type === "dragover");
    if (event.type !== "drop") return;
    const { files } = event.dataTransfer;
    const chooser = document.querySelector("dialog input[type=file]");
    if (files.length !== 1) toast("Drop one file at a time.", "warning");
    else if (chooser?.matches(":disabled")) toast("An upload is under way.", "warning");
    else if (chooser) choose(chooser, files);
    else if (!mayWrite(currentTable())) toast("Uploading needs the write grant.", "warning");
    else openUpload(currentTable(), files);
  };
  for (const type of ["dragover", "dragleave", "drop"]) addEventListener(type, onDrag, { signal });
}
