// A preview of a table's rows, now or as they were.

import { scan, session } from "./api.js";
import { fill, h } from "./dom.js";
import { bytes, count, exactTime, json, plural } from "./format.js";
import { newestFirst, schemaOf, typeName, withMetadata } from "./metadata.js";
import { apiPath, backticked, pageOf } from "./names.js";
import { code, dialog, empty, field, grid, input, loading, problem, select } from "./widgets.js";

const MAX_CELL_CHARACTERS = 60;
const MAX_REMEMBERED = 100;
const AT_TIME = "as-of=";
const isNumeric = (type) => /^(int|long|float|double|decimal)/.test(typeName(type));
// The server's scan cannot give these.
const isOpaque = (type) =>
  typeof type === "string"
    ? /^(variant|geometry|geography)/.test(type)
    : [type.element, type.key, type.value, ...(type.fields ?? []).map((field) => field.type)].some(
        (part) => part && isOpaque(part),
      );

/** A long value is cut, and opens in full. */
export function cell(title, value) {
  if (value == null) return h("span.faint", "null");
  const text = typeof value === "string" ? value : json(value);
  if (text === "") return h("span.faint", '""');
  if (text.length <= MAX_CELL_CHARACTERS && !text.includes("\n")) return text;
  const onclick = () => dialog(title, code(text, "Copy the value"));
  return h(
    "button.link.cut",
    { onclick, title: "Show all of it" },
    `${text.slice(0, MAX_CELL_CHARACTERS).replaceAll("\n", "↵")}…`,
  );
}

/** Bytes, which the server gives in base64, as UTF-8. */
export function decodeText(base64) {
  if (base64 == null) return null;
  return new TextDecoder().decode(
    Uint8Array.from(atob(base64), (character) => character.charCodeAt(0)),
  );
}

/** An address's time in UTC, for the time box. Empty if it is no time, so that the scan fails. */
function inUtc(text) {
  // An unescaped plus sign arrives as a space.
  const signed = text.replace(/(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$/, "$1+$2").replace(" ", "T");
  const at = new Date(/T[\d:.]+$/.test(signed) ? `${signed}Z` : signed);
  return /^\d{4}-/.test(text) && !Number.isNaN(at.getTime()) ? at.toISOString().slice(0, -1) : "";
}

function versions(metadata, query) {
  const options = [
    ["", "Latest"],
    [AT_TIME, "At a time…"],
    ...Object.entries(metadata.refs ?? {})
      .filter(([name]) => name !== "main")
      .map(([name, ref]) => [`ref=${name}`, `${ref.type} ${name}`]),
    ...newestFirst(metadata).map((snapshot) => [
      `snapshot=${snapshot["snapshot-id"]}`,
      `${exactTime(snapshot["timestamp-ms"])} · ${snapshot.summary?.operation ?? ""} · ${snapshot["snapshot-id"]}`,
    ]),
  ];
  const key = ["snapshot", "ref"].find((each) => query.has(each));
  const chosen = key ? `${key}=${query.get(key)}` : query.has("as-of") ? AT_TIME : "";
  // A link to a snapshot that has expired must fail, not show other rows.
  if (!options.some(([value]) => value === chosen)) options.push([chosen, chosen]);
  return select(options, {}, chosen);
}

function results(tableName, metadata, parameters, { rows, headers, isCut }) {
  const id = headers.get("Lakegate-Snapshot-Id");
  const isPast =
    parameters.snapshot || parameters["as-of"] || metadata.refs?.[parameters.ref]?.type === "tag";
  const snapshot = isPast
    ? metadata.snapshots?.find((each) => String(each["snapshot-id"]) === id)
    : null;
  const known = (schemaOf(metadata, snapshot?.["schema-id"]) ?? schemaOf(metadata)).fields;
  if (rows.length === 0) {
    const why = isCut
      ? "The first row is too large to show here."
      : parameters.where
        ? "None matches the filter."
        : "This version of the table is empty.";
    return empty("inbox", "No rows", why);
  }
  // Columns may have been added or dropped since the metadata was loaded.
  const names = new Set([...known.map(({ name }) => name), ...Object.keys(rows[0])]);
  const columns = [...names]
    .filter((name) => Object.hasOwn(rows[0], name))
    .map((name) => {
      const type = known.find((column) => column.name === name)?.type ?? "";
      const isText = type === "binary" && /_dead_letters`?$/.test(tableName);
      return [
        [name, h("small", typeName(type), isText && ", as text")],
        (row) => cell(name, isText ? decodeText(row[name]) : row[name]),
        isNumeric(type) ? "number" : "",
      ];
    });
  const figure = (name) => Number(headers.get(`Lakegate-${name}`));
  const table = grid("Rows", columns, rows);
  table.classList.add("rows");
  table.tabIndex = 0;
  const mayHaveMore = isCut || rows.length >= Number(parameters.limit);
  return [
    table,
    h(
      "footer.muted",
      { role: "status" },
      `${mayHaveMore ? "The first " : ""}${plural(rows.length, "row")}${isCut ? ", cut for size" : ""}, in no set order · snapshot `,
      h("code", id),
      ` · ${plural(figure("Scanned-Files"), "file")} in scope (${bytes(figure("Scanned-Bytes"))}), ${count(figure("Skipped-Files"))} skipped`,
    ),
  ];
}

/** How to write a name that needs quotes: the one in the filter, or else the table's first. */
function quotingHint(fields, filter) {
  const odd = fields.map(({ name }) => name).filter((name) => /[^\p{L}\p{N}_]/u.test(name));
  const name = odd.find((each) => filter.toLowerCase().includes(each.toLowerCase())) ?? odd[0];
  return (
    name && ["Put a name with spaces or signs in backticks: ", h("code", backticked(name)), "."]
  );
}

/** Each table's last filter and limit, which the tab gets back when its address has no query. */
const remembered = new Map();

function remember(key, { where = "", limit }) {
  remembered.delete(key);
  remembered.set(key, new URLSearchParams({ where, limit }));
  if (remembered.size > MAX_REMEMBERED) remembered.delete(remembered.keys().next().value);
}

export function dataTab(signal, name, given) {
  const memoryKey = json([session.me.principal ?? null, name]);
  const query = (given.size === 0 && remembered.get(memoryKey)) || given;
  return withMetadata(signal, name, (metadata) => {
    const where = input({
      class: "mono",
      placeholder: "level = 'WARN' AND n > 5",
      value: query.get("where"),
    });
    const version = versions(metadata, query);
    const moment = input({
      type: "datetime-local",
      step: 0.001,
      value: inUtc(query.get("as-of") ?? new Date().toISOString()),
    });
    const momentField = field("Time (UTC)", moment);
    const limit = select(
      ["100", "500", "1000"].map((n) => [n, n]),
      {},
      query.get("limit"),
    );
    const hint = h(".muted");
    const output = h(".card");
    const { fields } = schemaOf(metadata);
    const plain = fields.filter((column) => !isOpaque(column.type));
    const columns =
      plain.length < fields.length
        ? plain.map((column) => backticked(column.name)).join(",")
        : null;
    let running = new AbortController();

    const run = async () => {
      momentField.hidden = version.value !== AT_TIME;
      const parameters = { limit: limit.value };
      if (where.value.trim()) parameters.where = where.value;
      const [, key, value] = version.value.match(/^([^=]+)=(.*)/s) ?? [];
      if (key)
        parameters[key] = version.value === AT_TIME ? `${moment.value.padEnd(19, ":00")}Z` : value;
      remember(memoryKey, parameters);
      fill(hint, quotingHint(fields, where.value));
      history.replaceState(null, "", pageOf(name, "data", parameters));
      running.abort();
      running = new AbortController();
      const mine = AbortSignal.any([signal, running.signal]);
      fill(output, loading());
      try {
        const reply = await scan(apiPath(name, "/rows"), {
          query: { ...parameters, columns },
          signal: mine,
        });
        fill(output, results(name, metadata, parameters, reply));
      } catch (error) {
        if (!mine.aborted) fill(output, problem(error));
      }
    };
    version.onchange = limit.onchange = run;
    const onsubmit = (event) => {
      event.preventDefault();
      run();
    };
    run();
    return [
      h(
        "form.toolbar",
        { onsubmit },
        field("Filter", where),
        field("Version", version),
        momentField,
        field("Limit", limit),
        h("button.primary", "Run"),
      ),
      hint,
      columns && h("p.muted", "Variant and geospatial columns are left out."),
      output,
    ];
  });
}
