// Says whose figures a reply has, and which nodes of the cluster did not give theirs.

import { h } from "./dom.js";
import { notice } from "./widgets.js";

/** "Since the server started", or "On 2 of 3 nodes, since each started". */
export function countedOn({ nodes }) {
  if (nodes.length === 0) return "Since the server started";
  const answering = nodes.filter((node) => !node.error).length;
  return `On ${answering === nodes.length ? "all" : `${answering} of`} ${nodes.length} nodes, since each started`;
}

/** A node has no URL for a caller who may not list the nodes. */
export const silentNodes = ({ nodes }) =>
  nodes
    .filter((node) => node.error)
    .map(({ url, error }) =>
      notice(
        "warning",
        url ? ["Node ", h("b", url)] : "A node",
        ` does not answer, so these figures lack its share: ${error}`,
      ),
    );
