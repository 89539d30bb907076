// Grants: the caller's own, and those that the caller may give and revoke.

import { get, may, post, remove, session } from "./api.js";
import { h, icon } from "./dom.js";
import { stackedGrid } from "./paging.js";
import { badge, card, field, formDialog, input, live, select, toast } from "./widgets.js";

const PATH = "api/v1/grants";
const LEVELS = [
  ["read", "read: load and scan"],
  ["write", "write: also create, ingest and commit"],
  ["admin", "admin: also drop, erase and grant"],
];

/** The server's list lacks those of admin, and those that an OpenID user has through groups. */
const ownGrants = () =>
  /^(admin$|user:)/.test(session.me.principal)
    ? session.me.grants.map((grant) => ({ ...grant, principal: session.me.principal }))
    : [];
const keyOf = ({ principal, scope }) => `${principal} ${scope}`;

function askToGrant(ownScopes, refresh) {
  const principal = input({ required: true, placeholder: "etl" });
  const scope = input({ required: true, placeholder: may("admin") ? "sales.*" : ownScopes[0] });
  const level = select(LEVELS);
  const submit = async () => {
    const body = {
      principal: principal.value.trim(),
      scope: scope.value.trim(),
      level: level.value,
    };
    const grant = await post(PATH, { body });
    toast(`${grant.principal} has ${grant.level} on ${grant.scope}.`);
    refresh();
  };
  const reach = may("admin") ? "or * for the server" : `within ${ownScopes.slice(0, 5).join(", ")}`;
  formDialog(
    "Grant access",
    [
      field("To", principal, "A principal, or with OpenID Connect user:NAME or group:NAME"),
      field("Scope", scope, `A table, or a namespace as NAME.*, ${reach}`),
      field("Level", level, "It replaces the level that they have on exactly this scope."),
    ],
    { verb: "Grant", submit },
  );
}

function askToRevoke({ principal, scope, level }, refresh) {
  const submit = () => remove(`${PATH}?${new URLSearchParams({ principal, scope })}`).then(refresh);
  formDialog(
    `Revoke ${level} on ${scope}`,
    h(
      "p",
      principal === session.me.principal
        ? "This is your own grant, and you may be unable to get it back."
        : `${principal} loses it at once, and keeps any grants on other scopes.`,
    ),
    { verb: "Revoke", isDangerous: true, submit },
  );
}

export function grantsPart({ signal, listed, refresh }) {
  const revoke = (grant) =>
    grant.isStored &&
    may("admin", grant.scope) &&
    h(
      "button",
      { "aria-label": `Revoke ${keyOf(grant)}`, onclick: () => askToRevoke(grant, refresh) },
      "Revoke…",
    );
  const columns = [
    ["Principal", ({ principal }) => h("b", principal), "prose"],
    ["Scope", ({ scope }) => h("code", scope), "prose"],
    ["Level", ({ level }) => badge("plain", level)],
    ["", revoke, "narrow"],
  ];
  const render = ({ grants }) => {
    const stored = grants.map((grant) => ({ ...grant, isStored: true }));
    const all = new Map([...ownGrants(), ...stored].map((grant) => [keyOf(grant), grant]));
    const ownScopes = session.me.grants
      .filter(({ level }) => level === "admin")
      .map(({ scope }) => scope);
    return card(
      "Grants",
      listed([...all.values()], keyOf, "You have no grant.", (shown) =>
        stackedGrid("Grants", columns, shown, keyOf),
      ),
      ownScopes.length > 0 &&
        h(
          "button",
          { onclick: () => askToGrant(ownScopes, refresh) },
          icon("plus"),
          "Grant access",
        ),
    );
  };
  return live(signal, 0, () => get(PATH, { signal }), render);
}
