// The SQL that tabs run for what a scan cannot give: counts, and rows in order.

import { scan } from "./api.js";
import { split } from "./names.js";

/** DuckDB and Trino see a nested namespace as one schema with dots in its name. */
export function sqlName(table) {
  const parts = split(table);
  return [parts.slice(0, -1).join("."), parts.at(-1)]
    .map((part) => `"${part.replaceAll('"', '""')}"`)
    .join(".");
}

/** All the rows of a statement, which must itself bound them. */
export async function selectRows(signal, sql, ...parameters) {
  const { rows, isCut } = await scan("api/v1/sql", { signal, body: { sql, parameters } });
  if (isCut) throw new Error("The rows are too large to show here.");
  return rows;
}
