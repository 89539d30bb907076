// Starts the console: signs in, draws the frame, and shows the page that the address names.

import { accessPage } from "./access.js";
import { get, keepToken, poll, session } from "./api.js";
import { repaintCharts } from "./charts.js";
import { connectPage } from "./connect.js";
import { fill, h, icon, patch } from "./dom.js";
import { droppedPage } from "./dropped.js";
import { isFollowed } from "./following.js";
import { clock } from "./format.js";
import { openJump } from "./jump.js";
import { pageOf } from "./names.js";
import { overviewPage } from "./overview.js";
import { onPulse, pulse, startPulse } from "./pulse.js";
import { signInPage } from "./sign_in.js";
import { sourcesPage } from "./sources.js";
import { sqlPage } from "./sql.js";
import { tablePage } from "./table.js";
import { tablesPage } from "./tables.js";
import { acceptDrops } from "./upload.js";
import { empty, notice, problem, toneOf } from "./widgets.js";

const THEME_KEY = "lakegate.theme";
const SIDE_TABLES = 12;
const GRANTS_MS = 5000;
// Path, title, icon and page.
const PAGES = [
  ["", "Overview", "pulse", overviewPage],
  ["tables", "Tables", "table", tablesPage],
  ["dropped", "Dropped", "inbox", droppedPage],
  ["sql", "SQL", "search", sqlPage],
  ["sources", "Sources", "stream", sourcesPage],
  ["access", "Access", "lock", accessPage],
  ["connect", "Connect", "plug", connectPage],
];

const app = document.getElementById("app");
const darkSystem = matchMedia("(prefers-color-scheme: dark)");
let running = new AbortController();

function applyTheme() {
  const system = darkSystem.matches ? "dark" : "light";
  document.documentElement.dataset.theme = localStorage.getItem(THEME_KEY) ?? system;
  repaintCharts();
}

function switchTheme() {
  const wantsDark = document.documentElement.dataset.theme !== "dark";
  if (wantsDark === darkSystem.matches) localStorage.removeItem(THEME_KEY);
  else localStorage.setItem(THEME_KEY, wantsDark ? "dark" : "light");
  applyTheme();
}

function readAddress() {
  const [, path, query] = location.hash.match(/^#?\/?([^?]*)\??(.*)/);
  try {
    const [section, table, tab = ""] = path.split("/").map(decodeURIComponent);
    return {
      section,
      table: section === "tables" ? table : null,
      tab,
      query: new URLSearchParams(query),
    };
  } catch {
    return { section: path };
  }
}

function navigation(address) {
  const { alerts = [], tables = [] } = pulse.overview ?? {};
  const link = (href, isCurrent, ...content) =>
    h("a", { href, "data-key": href, "aria-current": isCurrent && "page" }, content);
  // By name within each status, so that the list holds still.
  const rank = (table) => ["critical", "warning", "ok"].indexOf(table.status);
  const shown = tables
    .slice(0, SIDE_TABLES)
    .sort((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name));
  return [
    PAGES.map(([path, title, name]) =>
      link(
        `#/${path}`,
        address.section === path && !address.table,
        icon(name),
        h("span", title),
        path === "" &&
          alerts.length > 0 &&
          h(
            "b.count",
            { class: toneOf(alerts[0].severity), title: "Active alerts" },
            alerts.length,
          ),
      ),
    ),
    shown.length > 0 &&
      h(
        ".side-tables",
        h("h2", "Tables"),
        shown.map((table) =>
          link(
            pageOf(table.name),
            address.table === table.name,
            h("i.dot", { class: toneOf(table.status), title: table.status }),
            h("span", { title: table.name }, table.name),
          ),
        ),
      ),
  ];
}

function sidebar(nav) {
  const tool = (label, name, onclick) =>
    h("button.bare", { "aria-label": label, title: label, onclick }, icon(name));
  const signOut = () => {
    keepToken(null);
    start();
  };
  return h(
    "aside.side",
    h("a.brand", { href: "#/" }, h("img", { src: "console/icon.svg", alt: "" }), "Lakegate"),
    h(
      "button.jump",
      { onclick: openJump },
      icon("search"),
      h("span", "Find a table"),
      h("kbd", "/"),
    ),
    nav,
    h(
      "footer",
      h("span", session.me.principal ?? "No authentication"),
      tool("Switch theme", "theme", switchTheme),
      session.me.authentication && tool("Sign out", "leave", signOut),
    ),
  );
}

function onKey(event) {
  const isTyping = event.target.closest("input:not([type=radio]), textarea, select");
  const wantsJump =
    event.ctrlKey || event.metaKey ? event.key === "k" : event.key === "/" && !isTyping;
  if (!wantsJump || document.querySelector("dialog")) return;
  event.preventDefault();
  openJump();
}

function showConsole(signal) {
  const nav = h("nav", { "aria-label": "Main" });
  const banner = h(".banner");
  const main = h("main");
  const focusPage = () => main.querySelector("h1")?.focus();
  fill(
    app,
    h("button.skip", { onclick: focusPage }, "Skip to the page"),
    sidebar(nav),
    h(".body", banner, main),
  );

  let address = readAddress();
  let page = new AbortController();
  let grantsHaveChanged = false;
  const drawFrame = () => {
    const { overview, error } = pulse;
    const title =
      address.table || (PAGES.find(([path]) => path === address.section)?.[1] ?? "Not found");
    document.title = `${overview?.alerts.length ? `(${overview.alerts.length}) ` : ""}${title} · Lakegate`;
    patch(nav, navigation(address));
    patch(
      banner,
      error &&
        overview &&
        notice(
          "critical",
          `${error.message} What you see is from ${clock(overview["time-ms"])} UTC. Trying again.`,
        ),
      grantsHaveChanged &&
        notice(
          "warning",
          "Your grants have changed. ",
          h("button.link", { onclick: showPage }, "Update this page"),
        ),
    );
  };
  const showPage = () => {
    grantsHaveChanged = false;
    address = readAddress();
    page.abort();
    page = new AbortController();
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    const draw = address.table ? tablePage : PAGES.find(([path]) => path === address.section)?.[3];
    fill(
      main,
      draw?.(AbortSignal.any([signal, page.signal]), address) ??
        empty(
          "search",
          "There is no such page",
          "",
          h("a.button", { href: "#/" }, "Go to the overview"),
        ),
    );
    drawFrame();
  };
  const navigate = () => {
    const before = address.table;
    showPage();
    if (before && before === address.table) main.querySelector(".tabs [aria-current]")?.focus();
    else focusPage();
  };

  startPulse(signal);
  onPulse(signal, drawFrame);
  showPage();
  if (session.me.authentication) {
    poll(signal, GRANTS_MS, async () => {
      // The pulse reports a lost connection or token.
      const me = await get("api/v1/me", { signal }).catch(() => null);
      if (!me?.principal || JSON.stringify(me.grants) === JSON.stringify(session.me.grants)) return;
      session.me = me;
      // Drawing the page anew would lose what has been typed into it.
      grantsHaveChanged = true;
      drawFrame();
    });
  }
  addEventListener("hashchange", navigate, { signal });
  addEventListener("keydown", onKey, { signal });
  acceptDrops(signal, () => (isFollowed(address.table) ? null : address.table));
}

async function start(message) {
  running.abort();
  const { signal } = (running = new AbortController());
  session.signal = signal;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  fill(document.getElementById("toasts"));
  try {
    session.me = await get("api/v1/me", { signal });
  } catch (error) {
    if (!signal.aborted)
      fill(
        app,
        h(
          "main.gate",
          problem(error, () => start()),
        ),
      );
    return;
  }
  if (!session.me.authentication || session.me.principal) return showConsole(signal);
  fill(app, signInPage(message, start));
  app.querySelector("input").focus();
}

session.onRefused = () => {
  keepToken(null);
  start("Your token is no longer accepted. Sign in again.");
};
darkSystem.addEventListener("change", applyTheme);
applyTheme();
start();
