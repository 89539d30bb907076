// Shows what a removal will take, and asks again if that has changed by the time it is confirmed.

import { fill, h } from "./dom.js";
import { count, time } from "./format.js";
import { formDialog } from "./widgets.js";

const MAX_NAMES = 12;

/** The partitions of a report, which names only the first few. */
export function droppedPartitions({ partitions, names = [], "cut-off": cutOff }) {
  const unnamed = partitions - Math.min(names.length, MAX_NAMES);
  return (
    names.length > 0 && [
      cutOff && h("p", "The newest partition to go ends at ", h("b", `${time(cutOff)} UTC`), "."),
      h(
        "ul.chips",
        { "aria-label": "Partitions to drop" },
        names.slice(0, MAX_NAMES).map((name) => h("li", name)),
      ),
      unnamed > 0 && h("p", h("b", `And ${count(unnamed)} more, which are not listed.`)),
    ]
  );
}

/** Whether the report `fresh` takes anything that `shown` did not. */
export const exceeds = (fresh, shown) =>
  Object.entries(fresh ?? {}).some(([key, value]) => {
    if (Array.isArray(value)) return value.some((item) => !shown?.[key]?.includes(item));
    if (key === "cut-off") return !(value <= shown?.[key]);
    return typeof value === "number" && value > (shown?.[key] ?? 0);
  });

/**
 * A formDialog that shows `render(shown)`, and submits only if a new `preview()` does not differ.
 * `action(shown)` gives its button's `verb` and `isDangerous`.
 */
export function removalDialog(title, shown, { preview, differs, render, submit, action }) {
  const content = h(".stack", render(shown));
  const element = formDialog(title, content, {
    ...action(shown),
    submit: async () => {
      const fresh = await preview();
      if (!element.open) throw new Error("The dialog was closed, so nothing was done.");
      if (!differs(fresh, shown)) return submit(fresh);
      shown = fresh;
      fill(content, render(shown));
      const { verb, isDangerous } = action(shown);
      const button = element.querySelector("footer button:last-child");
      button.className = isDangerous ? "danger" : "primary";
      fill(button, verb);
      throw new Error(
        "What would go has changed, so nothing was done. Check the new figures, and confirm again.",
      );
    },
  });
}
