// What a followed table shows of its source. Such a table takes no other writer.

import { get, poll, session } from "./api.js";
import { h, patch } from "./dom.js";
import { capital, duration, time } from "./format.js";
import { apiPath, pageOf, shell } from "./names.js";
import { now } from "./pulse.js";
import { badge, card, facts, notice } from "./widgets.js";

export const FOLLOWS = "lakegate.import.follows";
const REFRESH_MS = 3000;

/** The table that was described last. That reads its manifests, so its tabs share the answer. */
let known = {};

const isKnown = (name) => known.name === name && known.me === session.me;
export const isFollowed = (name) => isKnown(name) && known.isFollowed;

function sourceCard(name, { follows, takenAt }, isWhole) {
  if (!follows) return notice("plain", "This table shows another format's, and is read-only here.");
  if (!isWhole) {
    return notice(
      follows.error ? "warning" : "plain",
      `This table shows version ${follows.version} of a ${capital(follows.format)} table, and is read-only here. `,
      follows.error && "It has fallen behind. ",
      h("a", { href: pageOf(name) }, "See its source"),
    );
  }
  // The source's next version came after the last one was taken, which bounds the delay.
  const delay = !follows.error
    ? "None known. The source is checked twice a second."
    : takenAt
      ? `Up to ${duration(Math.max(1000, now() - Date.parse(takenAt)))}`
      : "Not known";
  return card(
    "Follows another table",
    [
      facts([
        ["Source", h("code", follows.source)],
        ["Format", capital(follows.format)],
        ["Version shown", [follows.version, takenAt && `, taken at ${time(takenAt)} UTC`]],
        ["Delay", delay],
        follows.error && ["Error", h("span.bad", follows.error)],
      ]),
      h(
        "footer.muted",
        "Its rows change only in the source. To write here instead, run ",
        h("code", `lakegate take-over ${shell(name)}`),
        ".",
      ),
    ],
    follows.error ? badge("behind") : badge("current", "Following"),
  );
}

/** An element that stays empty unless the table is followed. Learning so draws the page anew. */
export function followingPanel(signal, name, isWhole) {
  const element = h(".stack");
  if (isKnown(name) && !known.isFollowed) return element;
  const wasFollowed = isFollowed(name);
  const draw = (warning) => patch(element, warning, sourceCard(name, known, isWhole));
  if (wasFollowed) draw();
  const look = async () => {
    const { properties, follows } = await get(apiPath(name), { signal });
    const last = follows && (await get(apiPath(name, "/history"), { query: { limit: 1 }, signal }));
    known = {
      name,
      me: session.me,
      isFollowed: FOLLOWS in properties,
      follows,
      takenAt: last?.snapshots[0]?.time,
    };
    if (signal.aborted) return;
    if (known.isFollowed !== wasFollowed) dispatchEvent(new HashChangeEvent("hashchange"));
    else if (wasFollowed) draw();
  };
  poll(signal, wasFollowed ? REFRESH_MS : 0, () =>
    look().catch((error) => {
      // Any other table's tab reports the error itself.
      if (!wasFollowed || signal.aborted) return;
      draw(notice("warning", `This may be out of date. ${error.message}`));
    }),
  );
  return element;
}
