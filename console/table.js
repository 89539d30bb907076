// One table's page: its heading and tabs.

import { connectTab } from "./connect.js";
import { dataTab } from "./data.js";
import { deadLettersTab } from "./dead_letters.js";
import { h, patch } from "./dom.js";
import { filesTab } from "./files.js";
import { followingPanel, isFollowed } from "./following.js";
import { healthTab } from "./health.js";
import { lifecycleTab } from "./lifecycle.js";
import { maintenanceTab } from "./maintenance.js";
import { pageOf } from "./names.js";
import { onPulse, pulse } from "./pulse.js";
import { rescuedTab } from "./rescued.js";
import { schemaTab } from "./schema.js";
import { snapshotsTab } from "./snapshots.js";
import { healthBadge } from "./tables.js";
import { uploadButton } from "./upload.js";
import { empty } from "./widgets.js";

// Path, title and content.
const TABS = [
  ["", "Health", healthTab],
  ["data", "Data", dataTab],
  ["schema", "Schema", schemaTab],
  ["snapshots", "History", snapshotsTab],
  ["files", "Files", filesTab],
  ["dead-letters", "Dead letters", deadLettersTab],
  ["rescued", "Rescued", rescuedTab],
  ["maintenance", "Maintenance", maintenanceTab],
  ["lifecycle", "Lifecycle", lifecycleTab],
  ["connect", "Connect", connectTab],
];

export function tablePage(signal, { table: name, tab, query }) {
  const status = h("span");
  onPulse(signal, () => {
    const table = !pulse.error && pulse.overview?.tables.find((each) => each.name === name);
    patch(status, table && healthBadge(table.status));
  });
  // On a narrow screen the tabs scroll.
  requestAnimationFrame(() =>
    document
      .querySelector(".tabs [aria-current]")
      ?.scrollIntoView({ block: "nearest", inline: "center" }),
  );
  const isReadOnly = isFollowed(name);
  const content = TABS.find(([path]) => path === tab)?.[2];
  return [
    h(
      "header.heading",
      h(
        "",
        h("a.crumb", { href: "#/tables" }, "Tables"),
        h(".title", h("h1", { tabindex: -1 }, name), status),
      ),
      h(".actions", !isReadOnly && uploadButton(name)),
    ),
    h(
      "nav.tabs",
      { "aria-label": "Table" },
      TABS.map(([path, title]) =>
        h("a", { href: pageOf(name, path), "aria-current": path === tab && "page" }, title),
      ),
    ),
    followingPanel(signal, name, tab === ""),
    h(
      ".stack",
      { class: isReadOnly && "followed" },
      content?.(signal, name, query) ?? empty("search", "There is no such tab"),
    ),
  ];
}
