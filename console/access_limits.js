// Limits on rates and stored bytes, with how much of each is used.

import { get, may, post, remove, session } from "./api.js";
import { h, icon } from "./dom.js";
import { bytes, count } from "./format.js";
import { stackedGrid } from "./paging.js";
import { card, field, formDialog, input, live, meter, select, unlessZero } from "./widgets.js";

const PATH = "api/v1/limits";
const REFRESH_MS = 3000;
const UNITS = ["B", "KiB", "MiB", "GiB", "TiB"];
// The key, title and format of each amount.
const AMOUNTS = [
  ["requests-per-second", "Requests a second", count],
  ["bytes-per-second", "Bytes a second", bytes],
  ["stored-bytes", "Stored bytes", bytes],
];

/** A whole number, with a unit if it is a size. It starts in the largest unit that is exact. */
function amountField([key, title, format], limit) {
  const value = limit?.[key] == null ? null : BigInt(limit[key]);
  const units = format === bytes ? UNITS.map((name, power) => [1024n ** BigInt(power), name]) : [];
  const [size] = (value ? units.findLast(([each]) => value % each === 0n) : units[2]) ?? [1n];
  const number = input({
    inputmode: "numeric",
    pattern: "[0-9]+",
    title: "A whole number",
    placeholder: "No limit",
    value: value == null ? null : value / size,
  });
  const unit =
    units.length > 0 && select(units, { "aria-label": `Unit of ${title.toLowerCase()}` }, size);
  return {
    element: h(".amount", field(title, number), unit),
    // As raw JSON, which keeps a number of any size exact.
    entry: () => [
      key,
      number.value ? JSON.rawJSON(BigInt(number.value) * BigInt(unit.value ?? 1)) : null,
    ],
  };
}

/** Without a `limit` it sets a new one, and leaves alone the amounts that stay empty. */
function askToSet(limit, refresh) {
  const subject = input({
    required: true,
    placeholder: "sales.*",
    value: limit?.subject,
    readonly: !!limit,
  });
  const amounts = AMOUNTS.map((amount) => amountField(amount, limit));
  const submit = async () => {
    const entries = amounts
      .map(({ entry }) => entry())
      .filter(([key, value]) => value || limit?.[key] != null);
    await post(PATH, { body: { subject: subject.value.trim(), ...Object.fromEntries(entries) } });
    refresh();
  };
  const hint = session.me.authentication
    ? "A principal, user:NAME, or a namespace as NAME.*. Only a namespace has stored bytes."
    : "A namespace, as NAME.*";
  formDialog(
    limit ? `Change the limit of ${limit.subject}` : "Set a limit",
    [field("Subject", subject, hint), amounts.map(({ element }) => element)],
    { verb: "Set limit", submit },
  );
}

function controls(limit, refresh) {
  const { subject } = limit;
  const submit = () => remove(`${PATH}?${new URLSearchParams({ subject })}`).then(refresh);
  const askToRemove = () =>
    formDialog(`Remove the limit of ${subject}`, h("p", "All its amounts are lifted at once."), {
      verb: "Remove",
      isDangerous: true,
      submit,
    });
  const button = (verb, onclick) =>
    h("button", { "aria-label": `${verb} the limit of ${subject}`, onclick }, `${verb}…`);
  return h(
    ".inline",
    button("Change", () => askToSet(limit, refresh)),
    button("Remove", askToRemove),
  );
}

function usage(limit, key, format) {
  const [used, allowed] = [limit.usage[key], limit[key]];
  if (allowed == null)
    return h("span.faint", used == null ? "No limit" : `${format(used)}, no limit`);
  const share = allowed > 0 ? Number(used) / Number(allowed) : 1;
  return [`${format(used)} of ${format(allowed)}`, meter(share, share >= 0.9 ? "critical" : "")];
}

export function limitsPart({ signal, listed, refresh }) {
  const columns = [
    ["Subject", ({ subject }) => h("b", subject), "prose"],
    ...AMOUNTS.map(([key, title, format]) => [title, (limit) => usage(limit, key, format)]),
    ["Refusals", (limit) => unlessZero(limit.usage.refusals, count, "bad"), "number"],
    may("admin") && ["", (limit) => controls(limit, refresh), "narrow"],
  ].filter(Boolean);
  const subjectOf = ({ subject }) => subject;
  return live(
    signal,
    REFRESH_MS,
    () => get(PATH, { signal }),
    ({ limits }) =>
      card(
        "Limits",
        listed(
          limits,
          subjectOf,
          may("admin") ? "There is no limit." : "No limit binds you.",
          (shown) => stackedGrid("Limits", columns, shown, subjectOf),
        ),
        may("admin") &&
          h("button", { onclick: () => askToSet(null, refresh) }, icon("plus"), "Set a limit"),
      ),
  );
}
