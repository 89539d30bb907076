// The sources: their state and lag, and adding, pausing and removing them.

import { get, may, post, remove } from "./api.js";
import { databaseParts, openAddDatabase } from "./database_source.js";
import { h, icon } from "./dom.js";
import { capital, count, NONE, plural } from "./format.js";
import { pageOf, tidy } from "./names.js";
import {
  acting,
  badge,
  dialog,
  empty,
  field,
  figures,
  formDialog,
  grid,
  heading,
  input,
  live,
  notice,
  select,
  toast,
  unlessZero,
  withCode,
} from "./widgets.js";

const PATH = "api/v1/sources";
const REFRESH_MS = 3000;
const MAX_PARTS = 100;

const withoutBlanks = (object) =>
  Object.fromEntries(Object.entries(object).filter(([, value]) => value));

function openAdd(onAdded) {
  const secret = () => input({ type: "password", autocomplete: "new-password" });
  const name = input({ required: true, placeholder: "clicks" });
  const table = input({ required: true, placeholder: "web.clicks" });
  const brokers = input({ required: true, placeholder: "kafka-1:9092,kafka-2:9092" });
  const topics = input({ required: true, placeholder: "clicks" });
  const format = select([
    ["json", "JSON"],
    ["avro", "Avro"],
    ["debezium", "Debezium"],
  ]);
  const start = select([
    ["earliest", "Earliest record"],
    ["latest", "New records only"],
  ]);
  const protocol = select([
    ["", "None"],
    ["ssl", "TLS"],
    ["sasl_ssl", "SASL over TLS"],
    ["sasl_plaintext", "SASL without TLS"],
  ]);
  const mechanism = select(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].map((each) => [each, each]));
  const [user, password] = [input(), secret()];
  const authority = h("textarea.mono", { rows: 3, placeholder: "-----BEGIN CERTIFICATE-----" });
  const registry = {
    url: input({ placeholder: "https://registry.example.com" }),
    user: input(),
    password: secret(),
  };

  const sasl = h(
    ".columns",
    field("Mechanism", mechanism),
    field("User", user),
    field("Password", password, "Never shown again"),
  );
  const tls = field(
    "Certificate authority",
    authority,
    "PEM. Leave it empty to trust the system's.",
  );
  const avro = h(
    ".columns",
    field("Schema registry", registry.url),
    field("Registry user", registry.user),
    field("Registry password", registry.password),
  );
  format.onchange = protocol.onchange = () => {
    sasl.hidden = !protocol.value.startsWith("sasl");
    tls.hidden = !protocol.value.endsWith("ssl");
    avro.hidden = format.value !== "avro";
  };
  format.onchange();

  const submit = async () => {
    const body = {
      name: name.value.trim(),
      table: tidy(table.value),
      brokers: brokers.value.trim(),
      // A pattern may hold commas.
      topics: topics.value.startsWith("^")
        ? [topics.value]
        : topics.value.split(/[\s,]+/).filter(Boolean),
      format: format.value,
      start: start.value,
      properties: withoutBlanks({
        "security.protocol": protocol.value,
        ...(!sasl.hidden && {
          "sasl.mechanism": mechanism.value,
          "sasl.username": user.value,
          "sasl.password": password.value,
        }),
        ...(!tls.hidden && { "ssl.ca.pem": authority.value.trim() }),
      }),
      ...(!avro.hidden && {
        registry: withoutBlanks({
          url: registry.url.value.trim(),
          user: registry.user.value,
          password: registry.password.value,
        }),
      }),
    };
    const { message } = await post(PATH, { body });
    // It stays until it is closed, since the table may lack rows that the user expects.
    if (message) dialog(`Source ${body.name} is added`, notice("warning", withCode(message)));
    else toast(`Source ${body.name} is added.`);
    onAdded();
  };
  formDialog(
    "Add a Kafka source",
    [
      h(
        ".columns",
        field("Name", name, "A name that was used before goes on from its offsets"),
        field("Into table", table, "Created if it is missing"),
      ),
      field("Brokers", brokers),
      field("Topics", topics, "Separated by commas, or one pattern that begins with ^"),
      h(".columns", field("Format", format), field("Start at", start), field("Security", protocol)),
      avro,
      sasl,
      tls,
    ],
    { verb: "Add source", submit },
  );
}

function controls({ name, state, origin, database }, refresh) {
  const path = `${PATH}/${encodeURIComponent(name)}`;
  const action = state === "paused" || state === "stopped" ? "resume" : "pause";
  const steer = acting(async () => {
    await post(`${path}/${action}`);
    await refresh();
  });
  const askToRemove = () =>
    formDialog(
      `Remove source ${name}`,
      h(
        "p",
        database
          ? "It stops replicating, and its slot and credentials are removed. Its tables stay."
          : "It stops reading, and its credentials are forgotten. Its rows stay. So do its offsets: a source added under the same name goes on from there.",
      ),
      { verb: "Remove", isDangerous: true, submit: () => remove(path).then(() => void refresh()) },
    );
  return h(
    ".actions",
    h("button", { onclick: steer }, action === "pause" ? "Pause" : "Resume"),
    origin === "api" && h("button", { onclick: askToRemove }, "Remove…"),
  );
}

function kafkaParts(source) {
  const { partitions, table } = source;
  const behind = partitions.toSorted((a, b) => Number(b.lag) - Number(a.lag)).slice(0, MAX_PARTS);
  return [
    source.notice && h(".padded", notice("warning", capital(source.notice))),
    figures([
      ["Lag", count(partitions.length > 0 ? source.lag : null), "records not yet accepted"],
      ["Rows", count(source.rows), "since this node started"],
      [
        "Dead letters",
        count(source["dead-letters"]),
        table && h("a", { href: pageOf(table, "dead-letters") }, "See reasons"),
        source["dead-letters"] ? "warning" : "",
      ],
    ]),
    partitions.length > 0 &&
      h(
        "details",
        h("summary", plural(partitions.length, "partition")),
        grid(
          "Partitions",
          [
            ["Topic", (partition) => partition.topic],
            ["Partition", (partition) => partition.partition, "number"],
            ["Offset", (partition) => count(partition.offset), "number"],
            ["End", (partition) => count(partition["end-offset"]), "number"],
            ["Lag", (partition) => unlessZero(partition.lag), "number"],
            ["Consumer here", (partition) => partition.consumer ?? NONE, "number"],
          ],
          behind,
        ),
      ),
  ];
}

function sourceCard(source, refresh, signal) {
  const { name, table } = source;
  return h(
    "section.card.source",
    { "data-key": name, "aria-label": `Source ${name}` },
    h(
      "header",
      h(
        "",
        h(
          ".inline",
          h("h2", name),
          badge(source.state),
          source.origin === "file" && badge("plain", "configuration file"),
        ),
        source.database &&
          h("p.muted", h("code", source.database), ` into namespace ${source.namespace}`),
        source.topics &&
          h(
            "p.muted",
            h("code", source.topics.join(", ")),
            ` on ${source.brokers}, as ${source.format}, into `,
            table ? h("a", { href: pageOf(table) }, table) : `namespace ${source.namespace}`,
          ),
      ),
      may("admin") && controls(source, refresh),
    ),
    source.error &&
      h(
        ".padded",
        notice(source.state === "stopped" ? "critical" : "warning", withCode(source.error)),
      ),
    source.database ? databaseParts(source, refresh, signal) : kafkaParts(source),
  );
}

export function sourcesPage(signal) {
  const list = live(
    signal,
    REFRESH_MS,
    () => get(PATH, { signal }),
    ({ sources }) =>
      sources.length === 0
        ? h(
            ".card",
            empty(
              "stream",
              "No sources yet",
              "A source reads Kafka topics into a table, exactly once, or keeps tables equal to those of PostgreSQL or MySQL.",
            ),
          )
        : sources.map((source) => sourceCard(source, list.refresh, signal)),
  );
  const adder = (open, label) =>
    h("button", { onclick: () => open(list.refresh) }, icon("plus"), label);
  const add = may("admin") && [
    adder(openAdd, "Add a Kafka source"),
    adder(openAddDatabase, "Add a database"),
  ];
  return [
    heading("Sources", "Kafka topics and databases that the server reads by itself.", add),
    list,
  ];
}
