// Shows the dry run of an upload, and turns the server's questions about a file into buttons.

import { h } from "./dom.js";
import { plural } from "./format.js";
import { grid, notice } from "./widgets.js";

const MAX_COLUMNS_SHOWN = 100;
const MAX_NAMES = 20;
const MAX_REASONS = 3;

/** Each reading option that has fixed values: its label, and the values with their texts. */
export const CHOICES = {
  "date-order": [
    "Date order",
    { dmy: "Day, month, year", mdy: "Month, day, year", ymd: "Year, month, day" },
  ],
  decimal: ["Decimal mark", { point: "Point: 1,234.5", comma: "Comma: 1.234,5" }],
  delimiter: ["Delimiter", { comma: "Comma", semicolon: "Semicolon", tab: "Tab", pipe: "Pipe" }],
  "first-row": ["First row", { skip: "Skip the first row", keep: "Keep the first row" }],
  "last-row": ["Last row", { skip: "Skip the last row", keep: "Keep the last row" }],
  "epoch-unit": [
    "Unit of times",
    { s: "Seconds", ms: "Milliseconds", us: "Microseconds", ns: "Nanoseconds" },
  ],
  encoding: [
    "Encoding",
    { "utf-8": "UTF-8", "windows-1252": "Windows-1252", "utf-16le": "UTF-16" },
  ],
  binary: ["Binary values", { base64: "Base64", hex: "Hexadecimal" }],
};

// A reply's counts of what does not land as it was sent: key, noun, and what happens.
const LOSSES = [
  ["dead-letters", "dead letter", "kept apart"],
  ["rescued", "row", "with values that did not fit, which are in the column _rescued"],
  ["cut-times", "time", "cut to the column's precision"],
  ["mended-texts", "text", "with invalid characters replaced"],
];

export const lossesIn = (reply) =>
  LOSSES.filter(([key]) => reply[key] > 0).map(
    ([key, noun, what]) => `${plural(reply[key], noun)} ${what}.`,
  );

const answer = (text, onclick) => h("button", { type: "button", onclick }, text);

/** Buttons for each option that the messages name. `set(option, value)` takes the answer. */
export const questionsIn = (messages, set) =>
  Object.entries(CHOICES)
    .filter(([option]) => messages.some((message) => message.includes(` ${option}=`)))
    .map(([option, [label, values]]) =>
      h(
        ".actions.start",
        { role: "group", "aria-label": `Choose the ${label.toLowerCase()}` },
        Object.entries(values).map(([value, text]) => answer(text, () => set(option, value))),
      ),
    );

const names = (list) => [
  h("b", list.slice(0, MAX_NAMES).join(", ")),
  list.length > MAX_NAMES ? " and more." : ".",
];

function destination(report, table) {
  const rows = plural(report.rows, "row");
  if (report["creates-table"]) return h("p", "This creates ", h("b", table), ` with ${rows}.`);
  if (report.rows === 0) return notice("warning", "The file has no row that the table takes.");
  const added = report.columns.filter((column) => column.new).map((column) => column.name);
  const isUnrelated = report.columns.every((column) => column.new || column.values === 0);
  return notice(
    isUnrelated ? "critical" : added.length > 0 ? "warning" : "ok",
    report.keyed
      ? `This table exists and has a key, so the file's ${rows} will change the rows with the same keys. `
      : `This table exists, and gets ${rows} more. `,
    isUnrelated && h("b", "The file has values for none of its columns. "),
    added.length > 0 && [`It gains ${plural(added.length, "column")}: `, names(added)],
  );
}

function remarksOn(column, { keepAsText, readAsEmpty }) {
  const name = h("b", column.name);
  const words = column["text-because-of"];
  const remark = (text, button) =>
    notice("warning", h("p", name, text), button && h(".actions.start", button));
  return [
    column["previous-type"] &&
      remark(` changes from ${column["previous-type"]} to ${column.type}.`),
    column.rounded &&
      remark(
        ` is a ${column.type}, which rounds numbers such as ${column.rounded}.`,
        // The option is a list with commas between the names.
        column.new &&
          !column.name.includes(",") &&
          answer(`Keep ${column.name} as text`, () => keepAsText(column.name)),
      ),
    words &&
      remark(
        ` becomes text, because it has ${words.map((word) => `"${word}"`).join(", ")} among its numbers or dates.`,
        readAsEmpty &&
          words.length === 1 &&
          answer(`Read ${words[0]} as empty`, () => readAsEmpty(words[0])),
      ),
  ];
}

function samples({ columns, rows }) {
  const shown = columns.slice(0, MAX_COLUMNS_SHOWN);
  const lines = [...(shown[0]?.samples ?? []).keys()];
  const title = (column) => [column.name, h("small.type", column.type, column.new && ", new")];
  return (
    rows > 0 && [
      grid(
        "Sample rows",
        shown.map((column) => [
          title(column),
          (line) => column.samples[line] ?? h("span.muted", "null"),
        ]),
        lines,
      ),
      (lines.length < rows || shown.length < columns.length) &&
        h(
          "p.muted",
          `These are the first ${lines.length} of ${plural(rows, "row")}, with ${shown.length} of ${plural(columns.length, "column")}.`,
        ),
    ]
  );
}

/**
 * `answers.set(option, value)`, `answers.keepAsText(column)` and, where it is on offer,
 * `answers.readAsEmpty(word)` change how the file is read.
 */
export function preview(report, table, answers) {
  const losses = lossesIn(report);
  return [
    destination(report, table),
    report["left-out"].length > 0 &&
      notice("warning", "Left out, since no value shows a type: ", names(report["left-out"])),
    report.columns.map((column) => remarksOn(column, answers)),
    losses.length > 0 &&
      notice(
        "warning",
        h("p", `There will be: ${losses.join(" ")}`),
        report.reasons
          .slice(0, MAX_REASONS)
          .map(({ position, reason }) => h("p", `Line or row ${position}: ${reason}`)),
      ),
    questionsIn(
      report.reasons.map(({ reason }) => reason),
      answers.set,
    ),
    samples(report),
  ];
}
