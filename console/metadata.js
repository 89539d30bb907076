// A table's Iceberg metadata. Loading it publishes staged rows, as for any reader, so no page polls.

import { get } from "./api.js";
import { fill, h } from "./dom.js";
import { catalogPath } from "./names.js";
import { loading, problem } from "./widgets.js";

/**
 * An element that shows `render(metadata)` once, so it may hold forms and charts. It may be async,
 * and gets a function that loads it anew.
 */
export function withMetadata(signal, name, render) {
  const element = h(".stack");
  const load = async () => {
    fill(element, loading());
    try {
      fill(element, await render((await get(catalogPath(name), { signal })).metadata, load));
    } catch (error) {
      if (!signal.aborted) fill(element, h(".card", problem(error, load)));
    }
  };
  load();
  return element;
}

export const schemaOf = (metadata, id = metadata["current-schema-id"]) =>
  metadata.schemas.find((schema) => schema["schema-id"] === id);

export const newestFirst = (metadata) => (metadata.snapshots ?? []).toReversed();

/** "long", "list<string>"; a struct's fields are left to the caller. */
export function typeName(type) {
  if (type.type === "list") return `list<${typeName(type.element)}>`;
  if (type.type === "map") return `map<${typeName(type.key)}, ${typeName(type.value)}>`;
  return type.type ?? type;
}
