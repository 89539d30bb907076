// Long lists that run from the newest to the oldest, a page at a time.

import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { acting, grid } from "./widgets.js";

/** A grid whose rows become blocks of labelled lines on a narrow screen. */
export function stackedGrid(label, columns, rows, key) {
  const element = grid(label, columns, rows, key);
  element.classList.add("stacked");
  for (const cell of element.querySelectorAll("td"))
    cell.dataset.label = columns[cell.cellIndex][0];
  return element;
}

/**
 * An element that shows `render(items)` for one page. `load(offset)` gives that page's `items`,
 * whether the list `hasMore`, and its `total` if that is known.
 */
export async function paged(pageSize, load, render) {
  const element = h("");
  const show = async (offset) => {
    const { items, hasMore, total } = await load(offset);
    const turn = (text, to, disabled) => {
      const onclick = acting(async () => {
        await show(to);
        element.scrollIntoView({ block: "start" });
        const buttons = [...element.querySelectorAll(".pager button:enabled")];
        buttons.at(to > offset ? -1 : 0)?.focus({ preventScroll: true });
      });
      return h("button", { onclick, disabled }, text);
    };
    const range = `${count(offset + 1)} to ${count(offset + items.length)}`;
    fill(
      element,
      (offset > 0 || hasMore) &&
        h(
          ".pager.actions",
          h("span.muted", { role: "status" }, range, total != null && ` of ${count(total)}`),
          turn("Newer", offset - pageSize, offset === 0),
          turn("Older", offset + pageSize, !hasMore),
        ),
      render(items),
    );
  };
  await show(0);
  return element;
}
