// The rows that a table refused, why, and sending them again.

import { may, post, scan } from "./api.js";
import { cell, decodeText } from "./data.js";
import { fill, h } from "./dom.js";
import { bytes, count, NONE, plural } from "./format.js";
import { apiPath, deadLettersOf, pageOf } from "./names.js";
import { paged, stackedGrid } from "./paging.js";
import { now } from "./pulse.js";
import { selectRows, sqlName } from "./query.js";
import {
  acting,
  card,
  choice,
  empty,
  field,
  formDialog,
  input,
  loading,
  notice,
  problem,
  select,
  toast,
} from "./widgets.js";

const PAGE = 100;
const MAX_ORIGINAL_BYTES = 16 << 10;
const SPANS = [
  [300e3, "5 min"],
  [3600e3, "Hour"],
  [86400e3, "Day"],
  [0, "All"],
];
// Option, label and values.
const READINGS = [
  ["date-order", "Date order", ["dmy", "mdy", "ymd"]],
  ["decimal", "Decimal mark", ["point", "comma"]],
];

function origin({ source, producer, topic, partition, position }) {
  // A retry numbers the lines of a body that nobody else has seen.
  if (source === "retry") return "An earlier retry";
  const isColumnar = source === "flight" || /\.(parquet|orc|arrows?)$/i.test(producer);
  const place = position != null && `${topic ? "Offset" : isColumnar ? "Row" : "Line"} ${position}`;
  const from = topic ? `${topic}[${partition}]` : (producer ?? source ?? NONE);
  return [place && h("", place), h(".muted", from)];
}

/** The server's advice follows the cause, and recedes. */
function reason(letter) {
  const [cause, ...advice] = (letter.reason ?? "").split("; ");
  return [h("", cause), h("small", advice.join("; "))];
}

const original = (letter) => [
  cell("Original", decodeText(letter.original)),
  letter.size > MAX_ORIGINAL_BYTES &&
    h("small", ` the first ${bytes(MAX_ORIGINAL_BYTES)} of ${bytes(letter.size)}`),
];

const COLUMNS = [
  ["Received (UTC)", (letter) => letter.received_at?.slice(0, 19).replace("T", " "), "muted"],
  ["From", origin, "prose"],
  ["Reason", reason, "prose wide"],
  ["Original", original, "prose mono"],
];

async function offerRetry(signal, name, onDone) {
  const path = apiPath(name, "/dead-letters/retry");
  const dryRun = (force) => post(path, { query: { "dry-run": true, force }, signal });
  let needsForce = false;
  const plan = await dryRun().catch((error) => {
    // If force is not what was missing, this fails too.
    needsForce = true;
    return error.status === 400 ? dryRun(true) : Promise.reject(error);
  });
  if (signal.aborted) return;
  if (plan.left === 0)
    throw new Error("None of these letters can be sent again, since they are not rows of text.");
  const boxes = READINGS.map(([, , values]) =>
    select([["", "As first read"], ...values.map((value) => [value, value])]),
  );
  const submit = async () => {
    // Letters that have come since the preview are left alone.
    const query = { "before-ms": plan["before-ms"], force: needsForce };
    for (const [index, [option]] of READINGS.entries()) query[option] = boxes[index].value || null;
    let [rows, failed] = [0, 0];
    try {
      for (let left = plan.left; left > 0; ) {
        const reply = await post(path, { query });
        rows += reply.rows;
        failed += reply["dead-letters"];
        left = reply.left;
      }
    } finally {
      onDone();
    }
    toast(
      `${plural(rows, "row")} landed, and ${count(failed)} failed again.`,
      failed > 0 ? "warning" : "ok",
    );
  };
  formDialog(
    `Retry dead letters: ${name}`,
    [
      h(
        "p",
        "This sends ",
        h("b", plural(plan.left, "letter")),
        " again, of any age. Those that land leave the list, and the others become new letters. Mend the table first.",
      ),
      h(
        ".columns",
        READINGS.map(([, label], index) => field(label, boxes[index])),
      ),
      needsForce && [
        notice(
          "warning",
          `The table has a key and no sequence field, so each letter replaces the row with its key, even a newer one: up to ${plural(plan.left, "row")}.`,
        ),
        h("label.inline", input({ type: "checkbox", required: true }), "Replace those rows"),
      ],
    ],
    { verb: "Retry", isDangerous: needsForce, submit },
  );
}

async function letterList(signal, name, spanMs, reload) {
  const table = deadLettersOf(name);
  // Unlike SQL, a scan tells a missing table from one that the user may not read.
  const exists = await scan(apiPath(table, "/rows"), { query: { limit: 0 }, signal }).catch(
    (error) => (error.status === 404 ? null : Promise.reject(error)),
  );
  const from = `FROM ${sqlName(table)} WHERE received_at >= ?::TIMESTAMPTZ`;
  const since = new Date(spanMs && now() - spanMs).toISOString();
  const [{ total, newest }] = exists
    ? await selectRows(
        signal,
        `SELECT count(*) AS total, max(received_at) AS newest ${from}`,
        since,
      )
    : [{ total: 0 }];
  if (total === 0) {
    return h(
      ".card",
      spanMs
        ? empty("check", "No dead letters in this time")
        : empty("check", "No dead letters", [
            "Rows that do not fit go to ",
            h("code", table),
            " when they come from Kafka, or with ",
            h("code", "on-error=dead-letter"),
            ".",
          ]),
    );
  }
  // Letters that arrive meanwhile must not shift the pages.
  const load = async (offset) => ({
    total,
    hasMore: offset + PAGE < total,
    items: await selectRows(
      signal,
      `SELECT received_at, source, producer, topic, "partition", "position", reason,
         original[1:${MAX_ORIGINAL_BYTES}] AS original, octet_length(original) AS size
       ${from} AND received_at <= ?::TIMESTAMPTZ
       ORDER BY received_at DESC, producer, topic, "partition", "position" DESC, reason, 8
       LIMIT ${PAGE} OFFSET ${offset}`,
      since,
      newest,
    ),
  });
  return card(
    "Dead letters",
    await paged(PAGE, load, (letters) => stackedGrid("Dead letters", COLUMNS, letters)),
    h(
      ".actions",
      h("span", plural(total, "row")),
      h("a", { href: pageOf(table, "data") }, "Query them"),
      may("write", name) &&
        may("write", table) &&
        h("button", { onclick: acting(() => offerRetry(signal, name, reload)) }, "Retry…"),
    ),
  );
}

export function deadLettersTab(signal, name) {
  const list = h(".stack");
  let spanMs = 0;
  let running = new AbortController();
  const load = async () => {
    running.abort();
    running = new AbortController();
    const mine = AbortSignal.any([signal, running.signal]);
    fill(list, loading());
    try {
      fill(list, await letterList(mine, name, spanMs, load));
    } catch (error) {
      if (!mine.aborted) fill(list, h(".card", problem(error, load)));
    }
  };
  const span = choice("Received within", SPANS, spanMs, (chosen) => {
    spanMs = chosen;
    load();
  });
  load();
  return [h(".actions.start", span), list];
}
