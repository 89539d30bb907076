// The values that did not fit their columns, by field, and the change of type that takes them in.

import { may, post, scan } from "./api.js";
import { cell } from "./data.js";
import { h } from "./dom.js";
import { FOLLOWS } from "./following.js";
import { bytes, count, plural } from "./format.js";
import { schemaOf, typeName, withMetadata } from "./metadata.js";
import { apiPath, pageOf } from "./names.js";
import { stackedGrid } from "./paging.js";
import { selectRows, sqlName } from "./query.js";
import { card, empty, field, figures, formDialog, input, quiet, toast } from "./widgets.js";

const COLUMN = "_rescued";
const WHERE = `${COLUMN} IS NOT NULL`;
const MAX_READ = 10_000;
const MAX_FIELDS = 100;
const SAMPLES = 3;

const isObject = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value) && !JSON.isRawJSON(value);

/** Numbers keep their digits. Anyone may have written the column, so it need not be an object. */
function parseRescued(text) {
  try {
    const parsed = JSON.parse(text, (_key, value, { source }) =>
      typeof value === "number" ? JSON.rawJSON(source) : value,
    );
    return isObject(parsed) ? parsed : {};
  } catch {
    return {};
  }
}

/** Each value with its path, and with the type of its column if it has one. */
function* valuesOf(object, fields, path = []) {
  for (const [key, value] of Object.entries(object)) {
    const type = fields.find(({ name }) => name === key)?.type;
    if (type?.fields && isObject(value)) yield* valuesOf(value, type.fields, [...path, key]);
    else yield { path: [...path, key], type, value };
  }
}

/** The fields that have rescued values, those with the most first. */
function tally(rows, schema) {
  const fields = new Map();
  for (const row of rows) {
    for (const { path, type, value } of valuesOf(parseRescued(row[COLUMN]), schema.fields)) {
      const key = JSON.stringify(path);
      if (!fields.has(key))
        fields.set(key, { name: path.join("."), type, rows: 0, samples: new Set() });
      const found = fields.get(key);
      found.rows++;
      found.hasOthers ||= !JSON.isRawJSON(value);
      if (found.samples.size < SAMPLES) found.samples.add(JSON.stringify(value));
    }
  }
  return [...fields.values()].sort((a, b) => b.rows - a.rows || a.name.localeCompare(b.name));
}

function confirmRetype(name, query, plan, onDone) {
  const submit = async () => {
    const job = await post(apiPath(name, "/maintenance/retype"), {
      query: { ...query, wait: true },
    });
    if (job.error) throw new Error(job.error);
    toast(`${query.column} is now of type ${plan.type}.`);
    onDone();
  };
  formDialog(
    `Retype ${query.column} to ${plan.type}`,
    [
      h("p", "Every value fits the new type. Rescued values that fit it move into the column."),
      figures([["Files to copy", count(plan.files), bytes(plan.bytes)]]),
      plan.files > 0 &&
        h("p", "A running Spark or Flink stream reads null in this column until it is restarted."),
    ],
    { verb: "Retype", submit },
  );
}

function offerRetype(signal, name, found, onDone) {
  const isNumeric = /^(int|long|float)$/.test(found.type) && !found.hasOthers;
  const nested = found.type.type && typeName(found.type);
  const to = input({ value: nested || (isNumeric ? "double" : "string"), required: true });
  const submit = async () => {
    const query = { column: found.name, to: to.value.trim() };
    const { result } = await post(apiPath(name, "/maintenance/retype"), {
      query: { ...query, "dry-run": true },
      signal,
    });
    confirmRetype(name, query, result, onDone);
  };
  formDialog(
    `Retype ${found.name}`,
    [
      h("p", "It is of type ", h("code", typeName(found.type)), ". The check changes nothing."),
      field("New type", to, "Such as double, decimal(38, 9), string or list<string>."),
    ],
    { verb: "Check", submit },
  );
}

async function report(signal, name, metadata, reload) {
  const schema = schemaOf(metadata);
  const query = { columns: COLUMN, where: WHERE, limit: MAX_READ };
  const { rows = [], isCut } = schema.fields.some((column) => column.name === COLUMN)
    ? await scan(apiPath(name, "/rows"), { query, signal })
    : {};
  if (rows.length === 0 && !isCut) {
    return h(
      ".card",
      empty("check", "No rescued values", [
        "A value that does not fit an inferred column is kept in the column ",
        h("code", COLUMN),
        ".",
      ]),
    );
  }
  const [{ total }] =
    isCut || rows.length === MAX_READ
      ? await selectRows(signal, `SELECT count(${COLUMN}) AS total FROM ${sqlName(name)}`)
      : [{ total: rows.length }];
  const isSample = total > rows.length;
  const fields = tally(rows, schema);
  const remedy = (found) => {
    if (!found.type) return h("span.muted", "Mend the sender");
    if (metadata.properties?.[FOLLOWS]) return h("span.muted", "Change the source");
    if (!may("write", name)) return h("span.muted", "Retyping needs the write grant");
    return h("button", { onclick: () => offerRetype(signal, name, found, reload) }, "Retype…");
  };
  const columns = [
    ["Field", (found) => h("b", cell("Field", found.name)), "prose"],
    ["Column", ({ type }) => (type ? h("code", typeName(type)) : h("span.muted", "None"))],
    [isSample ? "Rows in the sample" : "Rows", (found) => count(found.rows), "number"],
    [
      "Samples",
      ({ samples }) =>
        h(
          "ul.chips",
          [...samples].map((text) => h("li", cell("Rescued value", text))),
        ),
      "prose wide",
    ],
    ["Remedy", remedy, "number"],
  ];
  return [
    h(
      "p.muted",
      "These values fitted no column, so they are kept in ",
      h("code", COLUMN),
      ". Give a column a type that holds them, and they move into it.",
    ),
    card(
      "Rescued values",
      [
        stackedGrid("Rescued values", columns, fields.slice(0, MAX_FIELDS)),
        fields.length > MAX_FIELDS &&
          quiet(`And ${plural(fields.length - MAX_FIELDS, "rarer field")}.`),
      ],
      [
        plural(total, "row"),
        isSample && `, of which ${count(rows.length)} are sampled`,
        " · ",
        h("a", { href: pageOf(name, "data", { where: WHERE }) }, "View them"),
      ],
    ),
  ];
}

export function rescuedTab(signal, name) {
  return withMetadata(signal, name, (metadata, reload) => report(signal, name, metadata, reload));
}
