// Principals: creating one, rotating its token, and removing it. A token is shown only once.

import { get, post, remove, session } from "./api.js";
import { h, icon } from "./dom.js";
import { time } from "./format.js";
import { stackedGrid } from "./paging.js";
import { badge, card, code, dialog, field, formDialog, input, live, notice } from "./widgets.js";

const PATH = "api/v1/principals";

const pathOf = (name) => `${PATH}/${encodeURIComponent(name)}`;

function showToken({ name, token }) {
  const element = dialog(
    `The token of ${name}`,
    h(
      ".stack",
      notice("warning", "Copy it now. The server keeps only its hash, and cannot show it again."),
      code(token, "Copy the token"),
      h("footer.actions", h("button.primary", { onclick: () => element.close() }, "Done")),
    ),
  );
}

function askToCreate(refresh) {
  const name = input({ required: true, placeholder: "etl" });
  const submit = async () => {
    showToken(await post(PATH, { body: { name: name.value.trim() } }));
    refresh();
  };
  const hint = "Letters, digits and -_.@. It can do nothing until it has a grant.";
  formDialog("Create a principal", field("Name", name, hint), { verb: "Create", submit });
}

function controls({ name }, refresh) {
  // Ending the page's own token would sign it out before it could show the new one.
  if (name === session.me.principal) return badge("plain", "You");
  const ask = (verb, title, text, submit) =>
    h(
      "button",
      {
        "aria-label": `${verb} ${name}`,
        onclick: () =>
          formDialog(title, h("p", text), {
            verb,
            isDangerous: true,
            submit: () => submit().then(refresh),
          }),
      },
      `${verb}…`,
    );
  return h(
    ".inline",
    ask(
      "Rotate",
      `Rotate the token of ${name}`,
      "Its present token stops working at once, and so do the access tokens made from it. You get a new one.",
      () => post(`${pathOf(name)}/rotate`).then(showToken),
    ),
    ask(
      "Remove",
      `Remove principal ${name}`,
      "Its token stops working at once, and its grants and its limit are removed.",
      () => remove(pathOf(name)),
    ),
  );
}

export function principalsPart({ signal, listed, refresh }) {
  const columns = [
    ["Name", ({ name }) => h("b", name), "prose"],
    ["Token issued (UTC)", (principal) => time(principal["token-issued"]), "muted"],
    ["", (principal) => controls(principal, refresh), "narrow"],
  ];
  return live(
    signal,
    0,
    () => get(PATH, { signal }),
    ({ principals }) =>
      card(
        "Principals",
        listed(
          principals,
          ({ name }) => name,
          "There is none but admin, whose token is in the server's file.",
          (shown) => stackedGrid("Principals", columns, shown, ({ name }) => name),
        ),
        h("button", { onclick: () => askToCreate(refresh) }, icon("plus"), "Create a principal"),
      ),
  );
}
