// The parts that pages are made of.

import { poll, session } from "./api.js";
import { fill, h, icon, patch } from "./dom.js";
import { count, words } from "./format.js";

const TOAST_MS = 6000;
const TONES = {
  ok: ["ok", "running", "done", "current", "append"],
  warning: ["warning", "retrying", "degraded", "behind", "overwrite"],
  critical: ["critical", "stopped", "failed", "blocked", "delete"],
  info: ["queued", "copying", "replace"],
};

export const toneOf = (status) =>
  Object.keys(TONES).find((tone) => TONES[tone].includes(status)) ?? "plain";

export const badge = (status, text = words(status)) =>
  h("span.badge", { class: toneOf(status) }, text);

export const heading = (title, subtitle, ...actions) =>
  h(
    "header.heading",
    h("", h("h1", { tabindex: -1 }, title), h("p", subtitle)),
    h(".actions", actions),
  );

export const card = (title, body, aside) =>
  h(
    "section.card",
    { "data-key": title, "aria-label": title },
    h("header", h("h2", title), aside && h(".aside", aside)),
    body,
  );

export const empty = (name, title, text, ...actions) =>
  h(
    ".empty",
    icon(name),
    h("h3", title),
    text && h("p", text),
    actions.length > 0 && h(".actions", actions),
  );

export const quiet = (text) => h("p.quiet", text);

/** Zero recedes, so that the eye finds the rest. */
export const unlessZero = (value, format = count, tone = "") =>
  h("span", { class: value ? tone : "faint" }, format(value));

/** The server puts commands in backticks. */
export const withCode = (text) =>
  text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", part) : part));

export const loading = () =>
  h(".loading", { role: "progressbar", "aria-label": "Loading" }, h("i"), h("i"), h("i"));

export function problem(error, retry) {
  if (error.status === 403) return empty("lock", "You do not have access", error.message);
  if (error.status === 404) return empty("search", "Not found", error.message);
  const again = retry && h("button", { onclick: retry }, "Try again");
  return h(
    ".empty.failed",
    { role: "alert" },
    icon("alert"),
    h("h3", "That did not work"),
    h("p", error.message),
    again,
  );
}

export const notice = (tone, ...content) =>
  h(
    ".notice",
    { class: tone, role: tone === "critical" ? "alert" : null },
    icon(tone === "ok" ? "check" : "alert"),
    h("", content),
  );

/** Each item is [label, value, hint, tone]. */
export const figures = (items) =>
  h(
    "dl.figures",
    items.map(([label, value, hint, tone]) =>
      h("", { class: tone }, h("dt", label), h("dd", value), hint && h("dd.hint", hint)),
    ),
  );

/** Each item is [label, value]. */
export const facts = (items) =>
  h(
    "dl.facts",
    items.filter(Boolean).map(([label, value]) => [h("dt", label), h("dd", value)]),
  );

/** Each column is [title, row => content, class]. `key` names a row across refreshes. */
export function grid(label, columns, rows, key) {
  const head = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const line = (row) =>
    h(
      "tr",
      { "data-key": key?.(row) },
      columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row))),
    );
  return h(
    ".scroll",
    h("table", { "aria-label": label }, h("thead", h("tr", head)), h("tbody", rows.map(line))),
  );
}

export const meter = (share, tone) =>
  h("span.meter", h("i", { class: tone, style: { width: `${Math.min(1, share || 0) * 100}%` } }));

let fields = 0;

/** A labelled control, with a hint that screen readers read after the label. */
export function field(label, control, hint) {
  control.id = `field-${++fields}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    ".field",
    h("label", { for: control.id }, label),
    control,
    hint && h("small", { id: `${control.id}-hint` }, hint),
  );
}

export const input = (attributes) =>
  h("input", { autocomplete: "off", spellcheck: "false", ...attributes });

/** Each option is [value, text]. */
export const select = (options, attributes = {}, chosen) =>
  h(
    "select",
    attributes,
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text)),
  );

/** Radio buttons that look like one switch. Each option is [value, text]. */
export const choice = (label, options, chosen, onChoose) =>
  h(
    ".choice",
    { role: "radiogroup", "aria-label": label },
    options.map(([value, text]) =>
      h(
        "label",
        h("input", {
          type: "radio",
          name: label,
          checked: value === chosen,
          onchange: () => onChoose(value),
        }),
        h("span", text),
      ),
    ),
  );

/**
 * An element that shows `render(await load())`, again every `intervalMs` if that is not 0. When a
 * refresh fails, the last content stays under a warning. `element.refresh()` loads at once,
 * and `element.redraw()` renders the last content again.
 */
export function live(signal, intervalMs, load, render) {
  const element = h(".stack", loading());
  let last;
  // The server audits each refusal, so one is enough.
  let isForbidden = false;
  element.redraw = () => last && patch(element, render(...last));
  element.refresh = poll(signal, intervalMs, async () => {
    if (isForbidden) return;
    try {
      last = [await load()];
      if (!signal.aborted) patch(element, render(...last));
    } catch (error) {
      if (signal.aborted) return;
      isForbidden = error.status === 403;
      const isPassing = last && (error.status === 0 || error.status >= 429);
      patch(
        element,
        isPassing
          ? [notice("warning", `This may be out of date. ${error.message}`), render(...last)]
          : h(
              ".card",
              problem(error, () => element.refresh()),
            ),
      );
    }
  });
  return element;
}

export function toast(text, tone = "ok") {
  const element = notice(tone, text);
  const toasts = document.getElementById("toasts");
  toasts.append(element);
  // Whatever was shown last lies on top, so this lifts it above an open dialog.
  toasts.togglePopover(false);
  toasts.togglePopover(true);
  setTimeout(() => element.remove(), tone === "ok" ? TOAST_MS : 2 * TOAST_MS);
}

const busy = new WeakSet();

/** The second click of a double click may meet a button that the first has changed or brought up. */
const isRepeat = (event) => event.detail > 1;

/** A click handler that runs `action` once at a time, and shows its error. */
export const acting = (action) => async (event) => {
  const button = event.currentTarget;
  if (busy.has(button) || isRepeat(event)) return;
  const { signal } = session;
  busy.add(button);
  button.setAttribute("aria-busy", "true");
  try {
    await action();
  } catch (error) {
    if (!signal.aborted && error.name !== "AbortError") toast(error.message, "critical");
  } finally {
    busy.delete(button);
    button.removeAttribute("aria-busy");
  }
};

/** Opens a modal dialog, which Escape closes. */
export function dialog(title, ...content) {
  const close = h(
    "button.bare.close",
    { type: "button", "aria-label": "Close", onclick: () => element.close() },
    icon("close"),
  );
  const element = h(
    "dialog",
    { "aria-label": title, onclose: () => element.remove() },
    h("h2", title),
    content,
    close,
  );
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * A dialog that closes once `submit()` succeeds, and otherwise shows the error. It offers no way out
 * meanwhile, since the request would go on, unless it `isStoppable`: then closing it must stop that.
 */
export function formDialog(title, content, { verb, isDangerous, isStoppable, submit }) {
  const { signal } = session;
  const errors = h("");
  const button = h(
    "button",
    {
      class: isDangerous ? "danger" : "primary",
      onclick: (event) => void (isRepeat(event) && event.preventDefault()),
    },
    verb,
  );
  const setBusy = (isBusy) => {
    button.ariaBusy = isBusy ? "true" : null;
    cancel.disabled = element.querySelector(".close").disabled = isBusy && !isStoppable;
  };
  const onsubmit = async (event) => {
    event.preventDefault();
    if (button.ariaBusy) return;
    setBusy(true);
    fill(errors);
    try {
      await submit();
      element.close();
    } catch (error) {
      // Going back in the browser closes every dialog.
      if (!element.open && !isStoppable && !signal.aborted)
        toast(`${title}: ${error.message}`, "critical");
      fill(errors, notice("critical", error.message));
      errors.scrollIntoView({ block: "nearest" });
    }
    setBusy(false);
  };
  const cancel = h("button", { type: "button", onclick: () => element.close() }, "Cancel");
  const element = dialog(
    title,
    h("form.stack", { onsubmit }, content, errors, h("footer.actions", cancel, button)),
  );
  element.oncancel = element.onkeydown = (event) => {
    if (cancel.disabled && (event.type === "cancel" || event.key === "Escape"))
      event.preventDefault();
  };
  return element;
}

export function copyButton(text, label = "Copy") {
  const copy = async () => {
    if (!navigator.clipboard) throw new Error("Browsers copy only over HTTPS. Select the text.");
    await navigator.clipboard.writeText(text);
    toast("Copied.");
  };
  return h(
    "button.bare",
    { type: "button", "aria-label": label, title: label, onclick: acting(copy) },
    icon("copy"),
  );
}

export const code = (text, label) =>
  h(".code", h("pre", { tabindex: 0 }, text), copyButton(text, label));
