// Finds a table by typing part of its name.

import { h, patch } from "./dom.js";
import { count } from "./format.js";
import { pageOf } from "./names.js";
import { tableSearch } from "./table_search.js";
import { dialog, input, quiet, toneOf } from "./widgets.js";

const MAX_MATCHES = 12;

export function openJump() {
  const open = new AbortController();
  const search = tableSearch(open.signal, MAX_MATCHES, () => draw());
  const list = h(".matches", { id: "matches", role: "listbox", "aria-label": "Tables" });
  const more = h("small");
  let matches = [];
  let chosen = 0;
  // Enter was pressed before the matches came.
  let wantsFirst = false;

  const go = (table) => {
    element.close();
    location.hash = pageOf(table.name);
  };
  const draw = () => {
    const { page, isLoading, error } = search;
    const held = chosen > 0 && matches[chosen]?.name;
    matches = page?.tables ?? [];
    if (wantsFirst && !isLoading && matches.length > 0) return go(matches[0]);
    wantsFirst &&= isLoading;
    if (held)
      chosen = Math.max(
        0,
        matches.findIndex(({ name }) => name === held),
      );
    list.ariaBusy = isLoading;
    chosen = matches.length ? (chosen + matches.length) % matches.length : 0;
    box.setAttribute("aria-activedescendant", `match-${chosen}`);
    patch(
      list,
      matches.length === 0
        ? quiet(isLoading ? "Searching…" : (error?.message ?? "No table matches."))
        : matches.map((table, index) =>
            h(
              "",
              {
                id: `match-${index}`,
                role: "option",
                "aria-selected": String(index === chosen),
                onclick: () => go(table),
              },
              h("i.dot", { class: toneOf(table.status) }),
              h("span", table.name),
            ),
          ),
    );
    const others = page ? page.count - matches.length : 0;
    patch(more, others > 0 && `And ${count(others)} more. Type more of the name.`);
  };
  const ask = () => {
    chosen = 0;
    wantsFirst = false;
    search.show({ match: box.value.trim() });
    draw();
  };
  const box = input({
    role: "combobox",
    placeholder: "Type a name, then Enter",
    "aria-label": "Table",
    "aria-controls": "matches",
    "aria-expanded": "true",
    oninput: ask,
    onkeydown: (event) => {
      if (!["Enter", "ArrowDown", "ArrowUp"].includes(event.key)) return;
      event.preventDefault();
      wantsFirst = event.key === "Enter" && search.isLoading && chosen === 0;
      if (event.key === "Enter") return !wantsFirst && matches[chosen] && go(matches[chosen]);
      chosen += event.key === "ArrowDown" ? 1 : -1;
      draw();
    },
  });
  const element = dialog("Find a table", box, list, more);
  element.classList.add("finder");
  element.addEventListener("close", () => open.abort());
  ask();
}
