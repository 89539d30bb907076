// What to paste into each engine. Names are quoted for the snippet's language; no token is shown.

import { session } from "./api.js";
import { fill, h } from "./dom.js";
import { apiPath, backticked, shell, split } from "./names.js";
import { onPulse, pulse } from "./pulse.js";
import { sqlName } from "./query.js";
import { card, choice, code, heading, notice } from "./widgets.js";

const url = () => new URL(".", location.href).href.replace(/\/$/, "");
const lines = (...parts) => parts.filter((part) => part !== false).join("\n");
const literals = (parts) => parts.map((part) => JSON.stringify(part)).join(", ");

export const ingestSnippet = (name) =>
  lines(
    `curl ${shell(`${url()}/${apiPath(name, "/rows")}`)} \\`,
    session.me.authentication && '  -H "Authorization: Bearer $LAKEGATE_TOKEN" \\',
    `  -d '{"id": 1, "message": "hello"}'`,
  );

// Each takes the table's name, its parts, and whether a token is needed.
const ENGINES = {
  PyIceberg: (_name, parts, token) =>
    lines(
      token && "import os",
      "from pyiceberg.catalog import load_catalog",
      "",
      `catalog = load_catalog("lake", uri="${url()}"${token ? ', token=os.environ["LAKEGATE_TOKEN"]' : ""})`,
      `table = catalog.load_table((${literals(parts)}))`,
      "print(table.scan(limit=10).to_arrow())",
    ),
  DuckDB: (name, _parts, token) =>
    lines(
      `ATTACH '' AS lake (TYPE iceberg, ENDPOINT '${url()}', ${token ? "TOKEN 'YOUR_TOKEN'" : "AUTHORIZATION_TYPE none"});`,
      `SELECT * FROM lake.${sqlName(name)} LIMIT 10;`,
    ),
  Spark: (_name, parts, token) =>
    lines(
      "spark-sql --packages org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0 \\",
      "  --conf spark.sql.extensions=org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions \\",
      "  --conf spark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog \\",
      "  --conf spark.sql.catalog.lake.type=rest \\",
      `  --conf spark.sql.catalog.lake.uri=${url()} \\`,
      token && '  --conf spark.sql.catalog.lake.token="$LAKEGATE_TOKEN" \\',
      "  --conf spark.sql.catalog.lake.cache-enabled=false \\",
      `  -e ${shell(`SELECT * FROM lake.${parts.map(backticked).join(".")} LIMIT 10`)}`,
    ),
  Trino: (name, parts, token) =>
    lines(
      "# etc/catalog/lake.properties",
      "connector.name=iceberg",
      "iceberg.catalog.type=rest",
      `iceberg.rest-catalog.uri=${url()}`,
      token && "iceberg.rest-catalog.security=OAUTH2",
      token && `iceberg.rest-catalog.oauth2.token=\${ENV:LAKEGATE_TOKEN}`,
      parts.length > 2 && "iceberg.rest-catalog.nested-namespace-enabled=true",
      "# For a local disk or HDFS. On S3, set fs.native-s3.enabled instead.",
      "fs.hadoop.enabled=true",
      `# Then: SELECT * FROM lake.${sqlName(name).replace(/[\r\n]/g, " ")} LIMIT 10`,
    ),
  Flink: (_name, parts, token) =>
    lines(
      "// This adds your stream's rows to the table.",
      'var catalog = CatalogLoader.rest("lake", new Configuration(),',
      `    Map.of("uri", "${url()}"${token ? ', "token", System.getenv("LAKEGATE_TOKEN")' : ""}));`,
      "IcebergSink.forRowData(rows)",
      `    .tableLoader(TableLoader.fromCatalog(catalog, TableIdentifier.of(${literals(parts)})))`,
      "    .append();",
    ),
  curl: (name, _parts, token) =>
    lines(
      `curl ${shell(`${url()}/${apiPath(name, "/rows?limit=10")}`)}${token ? " \\" : ""}`,
      token && '  -H "Authorization: Bearer $LAKEGATE_TOKEN"',
    ),
  "Command line": (name) => `lakegate scan --url ${url()} --limit 10 -- ${shell(name)}`,
};

let engine = "PyIceberg";

export function connectTab(_signal, name) {
  const needsToken = session.me.authentication;
  const output = h("");
  const tokenHint = h("span");
  const draw = (chosen) => {
    engine = chosen;
    fill(
      tokenHint,
      engine === "DuckDB"
        ? [" Replace ", h("code", "YOUR_TOKEN"), " with your token."]
        : [" Put your token in ", h("code", "LAKEGATE_TOKEN"), "."],
    );
    fill(output, code(ENGINES[engine](name, split(name), needsToken), "Copy the snippet"));
  };
  draw(engine);
  return card(
    "Connect an engine",
    h(
      ".stack.padded",
      choice(
        "Engine",
        Object.keys(ENGINES).map((each) => [each, each]),
        engine,
        draw,
      ),
      output,
      h(
        "p.muted",
        "Engines read and write the files themselves, so they must reach the warehouse as the server does.",
        needsToken && tokenHint,
      ),
    ),
  );
}

export function connectPage(signal) {
  const content = h(".stack");
  let shown;
  onPulse(signal, () => {
    // The order of the tables changes with their load, but the snippet must hold still.
    if (shown || !pulse.overview) return;
    shown = pulse.overview.tables[0]?.name;
    if (!shown && content.hasChildNodes()) return;
    fill(
      content,
      !shown && notice("warning", "You have no table yet. Put its name in place of demo.events."),
      connectTab(signal, shown ?? "demo.events"),
    );
  });
  return [heading("Connect", "Any Iceberg client needs only this server's address."), content];
}
