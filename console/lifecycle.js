// Sets how long partitions and snapshots are kept, showing first what the rules would remove.

import { get, may, post } from "./api.js";
import { fill, h } from "./dom.js";
import { bytes, clock, count, plural, rowCount } from "./format.js";
import { withMetadata } from "./metadata.js";
import { apiPath, catalogPath } from "./names.js";
import { now } from "./pulse.js";
import { droppedPartitions, exceeds, removalDialog } from "./removal.js";
import { acting, card, field, figures, input, loading, notice, toast } from "./widgets.js";

const TYPING_PAUSE_MS = 300;
const APPLYING_MS = 3000;
const MAX_PAUSE_MS = 600_000;
// Property, label, what applies without it, and hint.
const PARTITION_RULES = [
  ["lakegate.partitions.max-age", "Maximum age", "No limit", "Such as 90d or 12h"],
  ["lakegate.partitions.max-count", "Maximum periods", "No limit", "The newest are kept"],
  ["lakegate.partitions.max-bytes", "Maximum size", "No limit", "Such as 500GiB"],
];
const SNAPSHOT_RULES = [
  ["lakegate.snapshots.target", "Snapshots to keep", "100", "Beyond these, old ones retire"],
  ["lakegate.snapshots.min-age", "Keep each for", "1h", "Even beyond that number"],
  ["lakegate.snapshots.max", "Never more than", "1000", "However young they are"],
];

const removesAnything = ({ partitions, snapshots }) => partitions.files + snapshots.snapshots > 0;

const appliesSoon = (preview) => preview.automatic && !preview["needs-worker"];

function effects(preview) {
  const { partitions, snapshots, automatic } = preview;
  const tone = (number) => (number > 0 ? "critical" : "");
  return [
    figures([
      [
        "Partitions",
        count(partitions.partitions),
        plural(partitions.files, "file"),
        tone(partitions.partitions),
      ],
      ["Rows", rowCount(partitions.rows), bytes(partitions.bytes), tone(partitions.files)],
      [
        "Snapshots",
        count(snapshots.snapshots),
        `${count(snapshots.kept)} stay`,
        tone(snapshots.snapshots),
      ],
    ]),
    droppedPartitions(partitions),
    !removesAnything(preview) &&
      notice(
        "ok",
        `These rules remove nothing now.${partitions.note ? ` Note that ${partitions.note}.` : ""}`,
      ),
    !automatic &&
      notice(
        "warning",
        "Maintenance is off for this table, so the rules apply only when you run the tasks.",
      ),
    automatic &&
      preview["needs-worker"] &&
      notice(
        "warning",
        "This server runs with --maintenance off, so partitions go only if a worker or another node maintains the table, or when you run the task.",
      ),
  ];
}

export function lifecycleTab(signal, name) {
  return withMetadata(signal, name, (metadata) => {
    const saved = { ...metadata.properties };
    const boxes = new Map();
    const output = h(".stack.padded", { "aria-live": "polite" }, loading());
    const asOf = h("span");
    const save = h("button.primary", { disabled: true }, "Save rules…");
    // Only what was edited is sent, so that someone else's change to another rule stands.
    const edits = () =>
      Object.fromEntries(
        [...boxes]
          .map(([key, box]) => [key, box.value.trim()])
          .filter(([key, value]) => value !== (saved[key] ?? "")),
      );
    const preview = (query) => get(apiPath(name, "/lifecycle"), { query, signal });

    let round = 0;
    let timer;
    let pause = APPLYING_MS;
    const refresh = async () => {
      const mine = ++round;
      clearTimeout(timer);
      const changed = edits();
      const reply = await preview(changed).catch((error) => error);
      if (mine !== round || signal.aborted) return;
      fill(output, reply instanceof Error ? notice("critical", reply.message) : effects(reply));
      fill(asOf, `As of ${clock(now())} UTC`);
      const isSaved = Object.keys(changed).length === 0;
      save.disabled = reply instanceof Error || isSaved || !may("write", name);
      // A preview publishes staged rows, so it is repeated only while partitions are about to go,
      // and ever more seldom.
      const isApplying = isSaved && appliesSoon(reply) && reply.partitions.files > 0;
      if (isApplying) timer = setTimeout(refresh, pause);
      pause = isApplying ? Math.min(2 * pause, MAX_PAUSE_MS) : APPLYING_MS;
    };
    const confirm = async () => {
      const changed = edits();
      const reply = await preview(changed);
      const keys = Object.keys(changed);
      const submit = async () => {
        await post(catalogPath(name), {
          body: {
            requirements: [{ type: "assert-table-uuid", uuid: metadata["table-uuid"] }],
            updates: [
              {
                action: "set-properties",
                updates: Object.fromEntries(Object.entries(changed).filter(([, value]) => value)),
              },
              { action: "remove-properties", removals: keys.filter((key) => !changed[key]) },
            ],
          },
        });
        Object.assign(saved, changed);
        toast("The rules are saved.");
        refresh();
      };
      const render = (shown) => [
        h(
          "ul.chips",
          keys.map((key) => h("li", changed[key] ? `${key} = ${changed[key]}` : `${key} unset`)),
        ),
        removesAnything(shown) &&
          h(
            "p",
            appliesSoon(shown)
              ? "This goes as soon as maintenance next runs, usually within seconds:"
              : "This goes when the tasks are run:",
          ),
        effects(shown),
        h("p.muted", "The rules stay in force, so more goes as the table grows and ages."),
      ];
      removalDialog(`Save the rules of ${name}`, reply, {
        action: (shown) =>
          removesAnything(shown)
            ? { verb: "Save and remove", isDangerous: true }
            : { verb: "Save" },
        preview: () => preview(changed),
        // A busy table has more snapshots every time, so only the first to go is news.
        differs: (fresh, shown) =>
          exceeds(fresh.partitions, shown.partitions) ||
          (fresh.snapshots.snapshots > 0 && shown.snapshots.snapshots === 0),
        render,
        submit,
      });
    };
    // Enter in a box clicks the button too.
    save.onclick = acting(confirm);
    const oninput = () => {
      clearTimeout(timer);
      timer = setTimeout(refresh, TYPING_PAUSE_MS);
    };
    const group = (legend, rules) =>
      h(
        "fieldset",
        h("legend", legend),
        h(
          ".columns",
          rules.map(([key, label, placeholder, hint]) => {
            boxes.set(key, input({ value: saved[key], placeholder, oninput }));
            return field(label, boxes.get(key), hint);
          }),
        ),
      );
    const form = h(
      "form.stack.padded",
      { onsubmit: (event) => event.preventDefault() },
      group("Time partitions", PARTITION_RULES),
      group("Snapshots", SNAPSHOT_RULES),
      h(
        ".actions",
        !may("write", name) && h("span.muted", "Saving needs the write grant on this table."),
        save,
      ),
    );
    refresh();
    return h(".split", card("Rules", form), card("What they would remove", output, asOf));
  });
}
