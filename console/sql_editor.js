// A field for SQL that completes the names of tables and columns.

import { get, scan } from "./api.js";
import { fill, h } from "./dom.js";
import { split } from "./names.js";

const MAX_OFFERS = 8;
const MAX_MATCHES = 200;
const MAX_DESCRIBED = 20;
const PAUSE_MS = 120;
const NAME_AT_END = /[\p{L}\p{N}_.]+$/u;
const QUALIFIED_NAMES = /[\p{L}\p{N}_]+(\.[\p{L}\p{N}_]+)+/gu;

const quoted = (name) =>
  /^[a-z_][a-z0-9_]*$/i.test(name) ? name : `"${name.replaceAll('"', '""')}"`;

function asTyped(table) {
  const parts = split(table);
  return `${quoted(parts.slice(0, -1).join("."))}.${quoted(parts.at(-1))}`;
}

/** Tab takes the offered name, and Ctrl+Enter calls `onRun`. */
export function sqlEditor(signal, text, onRun) {
  const ask = (sql) =>
    scan("api/v1/sql", { signal, body: { sql } }).then(
      ({ rows }) => rows,
      () => [],
    );
  const tablesWith = (match) =>
    get("api/v1/tables", { signal, query: { match, limit: MAX_MATCHES } }).then(
      ({ tables }) => tables.map((table) => asTyped(table.name)),
      () => [],
    );
  const describe = async (name) =>
    (await tablesWith(name)).includes(name)
      ? (await ask(`DESCRIBE ${name}`)).map((row) => quoted(row.column_name))
      : [];
  const area = h("textarea.mono", {
    rows: 7,
    spellcheck: "false",
    "aria-label": "SQL",
    placeholder: "SELECT level, count(*) FROM logs.events GROUP BY ALL",
  });
  area.value = text;
  const list = h(".offers", { role: "listbox", "aria-label": "Names" });
  const columns = new Map();
  let offers = [];
  let chosen = 0;
  let timer;

  const typed = () => area.value.slice(0, area.selectionStart).match(NAME_AT_END)?.[0] ?? "";
  const show = (names, index = 0) => {
    [offers, chosen] = [names, index];
    fill(
      list,
      offers.map((name, i) =>
        h(
          "button.mono",
          {
            type: "button",
            role: "option",
            tabindex: -1,
            "aria-selected": String(i === chosen),
            onclick: () => accept(name),
          },
          name,
        ),
      ),
    );
  };
  const accept = (name) => {
    area.setRangeText(name, area.selectionStart - typed().length, area.selectionStart, "end");
    area.focus();
    show([]);
  };
  const offer = async () => {
    const statement = area.value;
    const start = typed().toLowerCase();
    if (!start) return;
    const named = [...new Set(statement.match(QUALIFIED_NAMES))].slice(0, MAX_DESCRIBED);
    for (const name of named) if (!columns.has(name)) columns.set(name, describe(name));
    const found = await Promise.all([...named.map((name) => columns.get(name)), tablesWith(start)]);
    if (area.value !== statement || typed().toLowerCase() !== start) return;
    const fits = (name) =>
      name.toLowerCase() !== start && name.toLowerCase().replaceAll('"', "").startsWith(start);
    show([...new Set(found.flat())].filter(fits).slice(0, MAX_OFFERS));
  };

  area.oninput = () => {
    show([]);
    clearTimeout(timer);
    timer = setTimeout(offer, PAUSE_MS);
  };
  area.onkeydown = (event) => {
    const step = { ArrowDown: 1, ArrowUp: offers.length - 1 }[event.key];
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) onRun();
    else if (offers.length === 0) return;
    else if (event.key === "Tab") accept(offers[chosen]);
    else if (event.key === "Escape") show([]);
    else if (step !== undefined) show(offers, (chosen + step) % offers.length);
    else return;
    event.preventDefault();
  };
  return { element: h(".editor", area, list), text: () => area.value };
}
