openapi: 3.1.0
info:
  title: Lakegate
  version: "1"
  description: |
    Ingestion, reading, maintenance and administration. The catalogs under `/v1`, `/paimon` and
    `/api/2.1/unity-catalog` follow their own projects' specifications, and are not repeated here.

    `x-need` is what an operation asks of its caller while authentication is on. `read`, `write` and
    `admin` are grants on the path's table, or else its namespace, or else the whole server.

    Replies may gain fields. Snapshot ids and lock tokens need all 64 bits. Fields that end in `-ms`
    are milliseconds, since 1970 if they are times. Each reply carries `X-Request-Id`.
servers:
  - url: http://127.0.0.1:8181
security:
  - bearer: []
  - {}
tags:
  - {name: ingest, description: See reference/ingest.md and reference/debezium.md.}
  - {name: transactions, description: See reference/transactions.md.}
  - {name: reading, description: See reference/reading.md.}
  - {name: tables, description: See reference/maintenance.md.}
  - {name: history, description: See reference/history.md.}
  - {name: sources, description: See reference/kafka.md.}
  - {name: monitoring, description: See reference/monitoring.md.}
  - {name: access, description: See reference/access.md.}
  - {name: cluster, description: See reference/cluster.md.}

paths:
  /api/v1/tables/{table}/rows:
    parameters: [$ref: "#/components/parameters/table"]
    delete:
      operationId: deleteRows
      tags: [history]
      summary: Delete the rows that match, in one commit
      x-need: write
      parameters:
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/dryRun"
      responses:
        "200":
          description: The commit.
          content: {application/json: {schema: {$ref: "#/components/schemas/RowEdit"}}}
        default: &error {$ref: "#/components/responses/Error"}
    post:
      operationId: ingestRows
      tags: [ingest]
      summary: Ingest rows, creating the table and adding columns as needed
      x-need: write
      parameters:
        - $ref: "#/components/parameters/producer"
        - $ref: "#/components/parameters/sequence"
        - $ref: "#/components/parameters/idempotencyKey"
        - $ref: "#/components/parameters/contentEncoding"
        - $ref: "#/components/parameters/visibility"
        - $ref: "#/components/parameters/onError"
        - $ref: "#/components/parameters/binary"
        - $ref: "#/components/parameters/epochUnit"
        - $ref: "#/components/parameters/dryRun"
        - {name: Lakegate-File, in: header, description: "The file's name, percent-encoded, which dead letters give as their `producer`.", schema: {type: string}}
        - {name: transaction, in: query, description: The open transaction to write into., schema: {type: string}}
        - {name: replace, in: query, description: The partitions that the rows replace., schema: {type: string}}
        - {name: delimiter, in: query, description: "Of CSV: comma, semicolon, tab or pipe.", schema: {type: string}}
        - {name: decimal, in: query, description: "The decimal mark of CSV: point or comma.", schema: {type: string}}
        - {name: date-order, in: query, schema: {enum: [dmy, mdy, ymd]}}
        - {name: text-columns, in: query, description: New columns that become strings; `*` for all., schema: {type: string}}
        - {name: skip-lines, in: query, description: Lines above the CSV header., schema: {type: integer}}
        - {name: first-row, in: query, schema: {enum: [skip, keep]}}
        - {name: last-row, in: query, schema: {enum: [skip, keep]}}
        - {name: "null", in: query, description: The CSV cell that means null., schema: {type: string}}
        - {name: encoding, in: query, description: The text's character set., schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json: {schema: {type: [object, array]}}
          application/x-ndjson: {}
          text/csv: {}
          application/vnd.apache.arrow.stream: {}
          application/vnd.apache.parquet: {}
      responses: &acknowledged
        "200":
          description: The rows are durable, unless this was a dry run of ingesting rows.
          content: {application/json: {schema: {anyOf: [$ref: "#/components/schemas/Acknowledgement", $ref: "#/components/schemas/IngestDryRun"]}}}
        "202":
          description: The rows are durable, but `wait=visible` ran out of time.
          content: {application/json: {schema: {$ref: "#/components/schemas/Acknowledgement"}}}
        default: *error
    get:
      operationId: scanRows
      tags: [reading]
      summary: Scan a table
      x-need: read
      parameters:
        - $ref: "#/components/parameters/columns"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/ref"
        - $ref: "#/components/parameters/raw"
        - {name: limit, in: query, schema: {type: integer, minimum: 0}}
        - {name: snapshot, in: query, schema: {$ref: "#/components/schemas/Id"}}
        - {name: as-of, in: query, description: "A time in ISO 8601, or in milliseconds.", schema: {type: string}}
        - {name: explain, in: query, description: Answer with counts instead of rows., schema: {type: boolean}}
      responses:
        "200":
          description: Rows in the form that `Accept` asks for, or the counts of `explain`.
          headers:
            Lakegate-Snapshot-Id: {schema: {$ref: "#/components/schemas/Id"}}
            Lakegate-Staged-Rows: {description: Present if the reply has staged rows too., schema: {type: boolean}}
            Lakegate-Scanned-Files: {schema: {type: integer}}
            Lakegate-Scanned-Bytes: {schema: {type: integer}}
            Lakegate-Skipped-Files: {schema: {type: integer}}
            Lakegate-Skipped-Bytes: {schema: {type: integer}}
          content:
            application/x-ndjson: {}
            text/csv: {}
            application/vnd.apache.arrow.stream: {}
            application/json: {schema: {$ref: "#/components/schemas/ScanCounts"}}
        default: *error

  /api/v1/tables/{table}/producers/{producer}:
    parameters:
      - $ref: "#/components/parameters/table"
      - {name: producer, in: path, required: true, schema: {type: string}}
    get:
      operationId: getProducer
      tags: [ingest]
      summary: Give a producer's last accepted number, or 0
      x-need: read
      responses:
        "200":
          description: The number.
          content:
            application/json:
              schema: {type: object, required: [sequence], properties: {sequence: {type: integer}}}
        default: *error

  /api/v1/tables/{table}/replay:
    parameters: [$ref: "#/components/parameters/table"]
    post:
      operationId: replay
      tags: [ingest]
      summary: Publish the batches that were set aside
      x-need: write
      parameters:
        - {name: force, in: query, description: Also those that release 0.1.0 let later changes pass., schema: {type: boolean}}
      responses:
        "200":
          description: How many were published.
          content:
            application/json:
              schema: {type: object, required: [batches], properties: {batches: {type: integer}}}
        default: *error

  /api/v1/tables/{table}/dead-letters/retry:
    parameters: [$ref: "#/components/parameters/table"]
    post:
      operationId: retryDeadLetters
      tags: [ingest]
      summary: Send the oldest dead letters again, and delete them
      description: It needs `write` on the table of dead letters too, and takes the options of decoding.
      x-need: write
      parameters:
        - {name: force, in: query, description: Even if they replace newer rows of their keys., schema: {type: boolean}}
        - {name: before-ms, in: query, description: Only letters older than this. Pass on the first reply's., schema: {type: integer}}
        - {name: dry-run, in: query, schema: {type: boolean}}
      responses:
        "200":
          description: How many landed, how many failed again, and how many are left for another call.
          content:
            application/json:
              schema:
                type: object
                required: [rows, dead-letters, left, before-ms]
                properties:
                  rows: {type: integer}
                  dead-letters: {type: integer}
                  left: {type: integer}
                  before-ms: {type: integer}
        default: *error

  /otlp/v1/logs:
    post:
      operationId: exportLogs
      tags: [ingest]
      summary: Take OpenTelemetry logs
      x-need: write
      parameters:
        - {name: Lakegate-Table, in: header, schema: {type: string, default: otel.logs}}
      requestBody:
        description: OTLP's ExportLogsServiceRequest.
        content:
          application/x-protobuf: {}
          application/json:
            schema: {type: object}
      responses:
        "200":
          description: OTLP's ExportLogsServiceResponse. The records are durable.
          content:
            application/x-protobuf: {}
            application/json: {}
        default:
          description: A google.rpc.Status, in the request's encoding. Retry after a 503.

  /api/v1/tables/{table}/discard:
    parameters: [$ref: "#/components/parameters/table"]
    post:
      operationId: discard
      tags: [ingest]
      summary: Give up the batches that were set aside, with their rows
      x-need: admin
      parameters:
        - {name: dry-run, in: query, schema: {type: boolean}}
      responses:
        "200":
          description: What was given up, or would be.
          content:
            application/json:
              schema:
                type: object
                required: [batches, rows, dry-run]
                properties: {batches: {type: integer}, rows: {type: integer}, dry-run: {type: boolean}}
        default: *error

  /api/v1/tables/{table}/debezium:
    parameters: [$ref: "#/components/parameters/table"]
    post:
      operationId: ingestEvents
      tags: [ingest]
      summary: Apply Debezium events to one table
      description: "`key` and `epoch-unit` also take a table or column after a dot."
      x-need: write
      parameters: &debezium
        - $ref: "#/components/parameters/producer"
        - $ref: "#/components/parameters/sequence"
        - $ref: "#/components/parameters/idempotencyKey"
        - $ref: "#/components/parameters/contentEncoding"
        - $ref: "#/components/parameters/visibility"
        - $ref: "#/components/parameters/onError"
        - $ref: "#/components/parameters/binary"
        - $ref: "#/components/parameters/epochUnit"
        - {name: key, in: query, description: Key columns in place of the message's., schema: {type: string}}
        - {name: table-name, in: query, description: "Names routed tables, from {table} and {schema}.", schema: {type: string}}
        - {name: decimal-encoding, in: query, schema: {enum: [string, precise]}}
        - {name: nanoseconds, in: query, schema: {enum: [refuse, cut]}, description: "By default times are cut, except in keys."}
        - {name: truncate, in: query, schema: {enum: [apply, refuse, ignore]}, description: "By default only the source table's own is applied."}
        - {name: unavailable-value, in: query, description: The connector's placeholder., schema: {type: string}}
      requestBody: &events
        required: true
        content:
          application/json: {schema: {type: [object, array]}}
          application/x-ndjson: {}
      responses: *acknowledged

  /api/v1/namespaces/{namespace}/debezium:
    parameters: [$ref: "#/components/parameters/namespace"]
    post:
      operationId: routeEvents
      tags: [ingest]
      summary: Apply Debezium events to one table for each source table
      x-need: write
      parameters: *debezium
      requestBody: *events
      responses: *acknowledged

  /api/v1/transactions:
    post:
      operationId: openTransaction
      tags: [transactions]
      summary: Open a transaction, or find it again
      x-need: sign-in
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                id: {type: string, maxLength: 128}
                timeout: {$ref: "#/components/schemas/Duration"}
                prepared-timeout: {$ref: "#/components/schemas/Duration"}
                replace:
                  description: The partitions to replace, by table.
                  type: object
                  additionalProperties: {$ref: "#/components/schemas/Texts"}
      responses: &transaction
        "200":
          description: The transaction.
          content: {application/json: {schema: {$ref: "#/components/schemas/Transaction"}}}
        default: *error
    get:
      operationId: listTransactions
      tags: [transactions]
      summary: List transactions, by default the unfinished
      x-need: sign-in
      parameters:
        - {name: status, in: query, schema: {enum: [open, prepared, committed, aborted, all]}}
        - {name: prefix, in: query, description: Of the id., schema: {type: string}}
        - {name: after, in: query, description: The last page's `next-after`., schema: {type: string}}
      responses:
        "200":
          description: Up to 1,000.
          content:
            application/json:
              schema:
                type: object
                required: [transactions]
                properties:
                  transactions: {type: array, items: {$ref: "#/components/schemas/Transaction"}}
                  next-after: {type: string}
        default: *error

  /api/v1/transactions/{id}:
    parameters: [$ref: "#/components/parameters/id"]
    get:
      operationId: getTransaction
      tags: [transactions]
      summary: Describe a transaction
      x-need: sign-in
      responses: *transaction

  /api/v1/transactions/{id}/prepare:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: prepareTransaction
      tags: [transactions]
      summary: End the writing, and promise that it can commit
      x-need: sign-in
      responses: *transaction

  /api/v1/transactions/{id}/commit:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: commitTransaction
      tags: [transactions]
      summary: Make its rows visible in all its tables
      x-need: sign-in
      responses: *transaction

  /api/v1/transactions/{id}/abort:
    parameters: [$ref: "#/components/parameters/id"]
    post:
      operationId: abortTransaction
      tags: [transactions]
      summary: Give its rows up
      x-need: sign-in
      responses: *transaction

  /api/v1/tables/{table}/changes:
    parameters: [$ref: "#/components/parameters/table"]
    get:
      operationId: readChanges
      tags: [reading]
      summary: Read the rows that changed between two snapshots
      x-need: read
      parameters:
        - $ref: "#/components/parameters/columns"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/ref"
        - $ref: "#/components/parameters/raw"
        - {name: from, in: query, description: Exclusive., schema: {$ref: "#/components/schemas/Id"}}
        - {name: to, in: query, description: Inclusive., schema: {$ref: "#/components/schemas/Id"}}
        - {name: consumer, in: query, description: Start after this consumer's snapshot., schema: {type: string}}
      responses:
        "200":
          description: Rows with `_change`, in the form that `Accept` asks for.
          headers:
            Lakegate-Snapshot-Id: {schema: {$ref: "#/components/schemas/Id"}}
          content:
            application/x-ndjson: {}
            text/csv: {}
            application/vnd.apache.arrow.stream: {}
        default: *error

  /api/v1/tables/{table}/consumers:
    parameters: [$ref: "#/components/parameters/table"]
    get:
      operationId: listConsumers
      tags: [reading]
      summary: List the consumers of a table's changes
      x-need: read
      responses:
        "200":
          description: The consumers.
          content:
            application/json:
              schema:
                type: object
                required: [consumers]
                properties:
                  consumers: {type: array, items: {$ref: "#/components/schemas/Consumer"}}
        default: *error

  /api/v1/tables/{table}/consumers/{name}:
    parameters: [$ref: "#/components/parameters/table", $ref: "#/components/parameters/name"]
    get:
      operationId: getConsumer
      tags: [reading]
      summary: Describe a consumer
      x-need: read
      responses: &consumer
        "200":
          description: The consumer.
          content: {application/json: {schema: {$ref: "#/components/schemas/Consumer"}}}
        default: *error
    put:
      operationId: putConsumer
      tags: [reading]
      summary: Create, advance or renew a consumer
      x-need: write
      parameters:
        - {name: snapshot, in: query, required: true, schema: {$ref: "#/components/schemas/Id"}}
        - {name: expires-after, in: query, description: By default `7d`., schema: {$ref: "#/components/schemas/Duration"}}
      responses: *consumer
    delete:
      operationId: deleteConsumer
      tags: [reading]
      summary: Delete a consumer, which frees its snapshots
      x-need: write
      responses: &done
        "204": {description: Done.}
        default: *error

  /api/v1/tables/{table}:
    parameters: [$ref: "#/components/parameters/table"]
    get:
      operationId: describeTable
      tags: [tables]
      summary: Describe a table and its health
      x-need: read
      responses:
        "200":
          description: The table.
          content: {application/json: {schema: {$ref: "#/components/schemas/Table"}}}
        default: *error

  /api/v1/tables/{table}/layout:
    parameters: [$ref: "#/components/parameters/table"]
    get:
      operationId: describeLayout
      tags: [tables]
      summary: Give the sizes of a table's files and largest partitions
      x-need: read
      responses:
        "200":
          description: The layout.
          content: {application/json: {schema: {$ref: "#/components/schemas/Layout"}}}
        default: *error

  /api/v1/tables/{table}/history:
    parameters: [$ref: "#/components/parameters/table"]
    get:
      operationId: listHistory
      tags: [history]
      summary: List the commits of `main`, with their authors and rows
      x-need: read
      parameters:
        - $ref: "#/components/parameters/asOf"
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 1000}}
        - {name: removals, in: query, description: Only the commits that removed rows., schema: {type: boolean}}
      responses:
        "200":
          description: The newest commits, oldest first.
          content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}
        default: *error

  /api/v1/tables/{table}/rollback:
    parameters: [$ref: "#/components/parameters/table"]
    post:
      operationId: rollBack
      tags: [history]
      summary: Make an earlier state the current one
      x-need: write
      parameters:
        - $ref: "#/components/parameters/ifHead"
        - {name: snapshot, in: query, description: "An id, tag or branch.", schema: {type: string}}
        - $ref: "#/components/parameters/asOf"
        - $ref: "#/components/parameters/dryRun"
      responses:
        "200":
          description: The state, and the one that it replaced.
          content: {application/json: {schema: {$ref: "#/components/schemas/ChosenState"}}}
        default: *error

  /api/v1/tables/{table}/tags:
    parameters: [$ref: "#/components/parameters/table"]
    post:
      operationId: createTag
      tags: [history]
      summary: Name a state, by default the current one
      x-need: write
      parameters:
        - {name: name, in: query, required: true, schema: {type: string}}
        - {name: snapshot, in: query, description: "An id, tag or branch.", schema: {type: string}}
        - $ref: "#/components/parameters/asOf"
        - {name: retain, in: query, schema: {$ref: "#/components/schemas/Duration"}}
        - $ref: "#/components/parameters/dryRun"
      responses:
        "200":
          description: The state.
          content: {application/json: {schema: {$ref: "#/components/schemas/ChosenState"}}}
        default: *error

  /api/v1/tables/{table}/revert:
    parameters: [$ref: "#/components/parameters/table"]
    post:
      operationId: revertCommit
      tags: [history]
      summary: Take back one commit, and keep the later ones
      x-need: write
      parameters:
        - {name: snapshot, in: query, required: true, schema: {$ref: "#/components/schemas/Id"}}
        - $ref: "#/components/parameters/ifHead"
        - {name: skip-conflicts, in: query, description: Leave the rows that later commits changed., schema: {type: boolean}}
        - $ref: "#/components/parameters/dryRun"
      responses:
        "200":
          description: The new commit.
          content: {application/json: {schema: {$ref: "#/components/schemas/RowEdit"}}}
        default: *error

  /api/v1/tables/{table}/erase:
    parameters: [$ref: "#/components/parameters/table"]
    post:
      operationId: eraseRows
      tags: [history]
      summary: Remove rows from the table, its history and its clones, for good
      x-need: admin
      parameters:
        - $ref: "#/components/parameters/where"
        - {name: wait, in: query, schema: {type: boolean, default: true}}
        - $ref: "#/components/parameters/dryRun"
      responses:
        "202":
          description: The job is queued.
          content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        "200":
          description: The finished job, or the dry run. The bytes are gone only if its result is `complete`.
          content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        default: *error

  /api/v1/dropped-tables:
    get:
      operationId: listDroppedTables
      tags: [history]
      summary: List the dropped tables that can be brought back
      x-need: sign-in
      responses:
        "200":
          description: Of the last 10,000, those whose names the caller may read, the last dropped first.
          content:
            application/json:
              schema:
                type: object
                required: [tables, truncated]
                properties:
                  truncated: {type: boolean}
                  tables:
                    type: array
                    items:
                      type: object
                      required: [table, location, dropped, until, purge]
                      properties:
                        table: {type: string}
                        location: {type: string}
                        dropped: {$ref: "#/components/schemas/Time"}
                        until: {$ref: "#/components/schemas/Time"}
                        purge: {type: boolean, description: Whether its files are deleted at `until`.}
        default: *error

  /api/v1/tables/{table}/undrop:
    parameters: [$ref: "#/components/parameters/table"]
    post:
      operationId: undropTable
      tags: [history]
      summary: Bring back the last dropped table of this name
      x-need: admin
      parameters:
        - {name: as, in: query, description: Another name for it., schema: {type: string}}
      responses:
        "200":
          description: The table.
          content: {application/json: {schema: {$ref: "#/components/schemas/NewTable"}}}
        default: *error

  /api/v1/tables/{table}/clone:
    parameters: [$ref: "#/components/parameters/table"]
    post:
      operationId: cloneTable
      tags: [history]
      summary: Create this table with another's rows, sharing its files
      x-need: write
      parameters:
        - {name: source, in: query, required: true, description: It needs `read`., schema: {type: string}}
      responses:
        "200":
          description: The clone.
          content: {application/json: {schema: {$ref: "#/components/schemas/NewTable"}}}
        default: *error

  /api/v1/backup:
    post:
      operationId: backUp
      tags: [history]
      summary: Copy the state
      x-need: server-admin
      responses:
        "200":
          description: The file `lakegate.db` of a backup's folder.
          content: {application/vnd.sqlite3: {}}
        default: *error

  /api/v1/tables/{table}/lifecycle:
    parameters: [$ref: "#/components/parameters/table"]
    get:
      operationId: previewLifecycle
      tags: [tables]
      summary: Say what these properties would remove. An empty value unsets one.
      x-need: read
      parameters:
        - {name: lakegate.partitions.max-age, in: query, schema: {type: string}}
        - {name: lakegate.partitions.max-count, in: query, schema: {type: string}}
        - {name: lakegate.partitions.max-bytes, in: query, schema: {type: string}}
        - {name: lakegate.snapshots.target, in: query, schema: {type: string}}
        - {name: lakegate.snapshots.min-age, in: query, schema: {type: string}}
        - {name: lakegate.snapshots.max, in: query, schema: {type: string}}
      responses:
        "200":
          description: >
            What would go. Staged rows are published first, and nothing is removed. Of partitions, `names` has at most 50, and
            `cut-off` is the end of the newest. `automatic` is false if the table's maintenance is off, and `needs-worker` is true
            if this node runs with `--maintenance off`.
          content:
            application/json:
              schema:
                type: object
                required: [partitions, snapshots, automatic]
                properties:
                  partitions: {$ref: "#/components/schemas/Report"}
                  snapshots: {$ref: "#/components/schemas/Report"}
                  automatic: {type: boolean}
                  needs-worker: {description: This node runs with `--maintenance off`., type: boolean}
        default: *error

  /api/v1/tables/{table}/maintenance/{task}:
    parameters:
      - $ref: "#/components/parameters/table"
      - {name: task, in: path, required: true, schema: {$ref: "#/components/schemas/Task"}}
    post:
      operationId: startTask
      tags: [tables]
      summary: Run or preview a maintenance task
      x-need: write
      parameters:
        - {name: dry-run, in: query, schema: {type: boolean}}
        - {name: wait, in: query, description: Answer when it is done., schema: {type: boolean}}
        - $ref: "#/components/parameters/where"
        - {name: z-order, in: query, description: For `cluster`., schema: {type: string}}
        - {name: older-than, in: query, schema: {$ref: "#/components/schemas/Duration"}}
        - {name: retain-last, in: query, description: For `expire-snapshots`., schema: {type: integer}}
        - {name: if-fingerprint, in: query, description: "From the dry run of a task that removes. The job fails, and removes nothing, if anything else would go.", schema: {type: string}}
        - {name: column, in: query, description: For `retype`., schema: {type: string}}
        - {name: to, in: query, description: For `retype`., schema: {type: string}}
      responses:
        "200":
          description: The finished job, or the dry run.
          content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        "202":
          description: The job is queued.
          content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        default: *error

  /api/v1/tables/{table}/jobs:
    parameters: [$ref: "#/components/parameters/table"]
    get:
      operationId: listJobs
      tags: [tables]
      summary: List a table's recent maintenance jobs
      x-need: read
      responses:
        "200":
          description: The newest first.
          content:
            application/json:
              schema:
                type: object
                required: [jobs]
                properties:
                  jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
        default: *error

  /api/v1/tables/{table}/jobs/{job}:
    parameters:
      - $ref: "#/components/parameters/table"
      - {name: job, in: path, required: true, schema: {type: integer}}
    get:
      operationId: getJob
      tags: [tables]
      summary: Describe a job
      x-need: read
      parameters:
        - {name: wait, in: query, description: Wait up to a minute for it to end., schema: {type: boolean}}
      responses:
        "200":
          description: The job.
          content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        default: *error

  /api/v1/tables/{table}/verify:
    parameters: [$ref: "#/components/parameters/table"]
    get:
      operationId: verifyTable
      tags: [tables]
      summary: Check that a table's files exist and agree with its manifests
      x-need: read
      responses:
        "200":
          description: What was checked and found.
          content: {application/json: {schema: {$ref: "#/components/schemas/Verification"}}}
        default: *error

  /api/v1/tables/{table}/import:
    parameters: [$ref: "#/components/parameters/table"]
    post:
      operationId: importTable
      tags: [tables]
      summary: Make a table from an existing one of any format, or from a folder of Parquet files
      x-need: server-admin
      parameters:
        - {name: dry-run, in: query, schema: {type: boolean}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [source]
              properties:
                source: {type: string, description: Its URI.}
                format: {$ref: "#/components/schemas/Format"}
                rewrite: {type: boolean, description: Copy the rows instead of using files in place.}
                follow: {type: boolean, description: "Keep up with a Delta, Hudi or Paimon source."}
                properties: {$ref: "#/components/schemas/TextsByName"}
                partition-types: {$ref: "#/components/schemas/TextsByName"}
      responses:
        "200":
          description: What was done, or would be.
          content: {application/json: {schema: {$ref: "#/components/schemas/Import"}}}
        default: *error

  /api/v1/tables/{table}/take-over:
    parameters: [$ref: "#/components/parameters/table"]
    post:
      operationId: takeOverTable
      tags: [tables]
      summary: Catch up with a followed table's source a last time, and accept writes from then on
      x-need: server-admin
      responses:
        "200":
          description: The table no longer follows.
          content:
            application/json:
              schema:
                type: object
                properties:
                  table: {type: string}
                  version: {type: string, description: The source's last version.}
        default: *error

  /api/v1/reconcile:
    get:
      operationId: listHeldTables
      tags: [tables]
      summary: List the tables whose files are not deleted since a restore of the state
      x-need: server-admin
      parameters:
        - {name: search, in: query, description: Also look for tables that the state lacks., schema: {type: boolean}}
      responses:
        "200":
          description: Their names, and the metadata files of unknown tables.
          content:
            application/json:
              schema:
                type: object
                required: [held, restored-to-ms]
                properties:
                  held: {$ref: "#/components/schemas/Texts"}
                  restored-to-ms: {type: [integer, "null"]}
                  unknown: {$ref: "#/components/schemas/Texts"}
        default: *error

  /api/v1/tables/{table}/reconcile:
    parameters: [$ref: "#/components/parameters/table"]
    get:
      operationId: compareWithStorage
      tags: [tables]
      summary: Compare a table's state with storage
      x-need: server-admin
      responses: &reconciliation
        "200":
          description: The comparison.
          content: {application/json: {schema: {$ref: "#/components/schemas/Reconciliation"}}}
        default: *error
    post:
      operationId: reconcile
      tags: [tables]
      summary: Adopt or discard what storage has beyond the state
      x-need: server-admin
      parameters:
        - {name: adopt, in: query, schema: {type: boolean}}
        - {name: discard, in: query, schema: {type: boolean}}
        - {name: force, in: query, description: Go on although rows would be lost or doubled., schema: {type: boolean}}
      responses: *reconciliation

  /api/v1/sql:
    post:
      operationId: runSql
      tags: [reading]
      summary: Run one read-only statement on the tables that the caller may read
      x-need: sign-in
      parameters:
        - {name: raw, in: query, description: Leaves CSV text unchanged., schema: {type: boolean}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [sql]
              properties:
                sql: {type: string}
                parameters: {type: [array, object]}
          text/plain: {schema: {type: string}}
      responses:
        "200":
          description: The rows, in the format that Accept asks for.
          content:
            application/x-ndjson: {}
            text/csv: {}
            application/vnd.apache.arrow.stream: {}
        default: *error

  /api/v1/sources:
    get:
      operationId: listSources
      tags: [sources]
      summary: List the sources
      x-need: read
      responses:
        "200":
          description: The sources.
          content:
            application/json:
              schema:
                type: object
                required: [sources]
                properties:
                  sources: {type: array, items: {$ref: "#/components/schemas/Source"}}
        default: *error
    post:
      operationId: addSource
      tags: [sources]
      summary: Add a source
      x-need: server-admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              oneOf:
                - $ref: "#/components/schemas/KafkaSettings"
                - $ref: "#/components/schemas/DatabaseSettings"
      responses:
        "201": &sourceReply
          description: The source.
          content: {application/json: {schema: {$ref: "#/components/schemas/Source"}}}
        default: *error

  /api/v1/sources/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    get:
      operationId: getSource
      tags: [sources]
      summary: Describe a source
      x-need: read
      responses: &source
        "200": *sourceReply
        default: *error
    put:
      operationId: changeSource
      tags: [sources]
      summary: Replace the URL or the tables of a database source
      x-need: server-admin
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              properties:
                url: {type: string}
                tables: {$ref: "#/components/schemas/Texts"}
      responses: *source
    delete:
      operationId: removeSource
      tags: [sources]
      summary: Remove a source that was added through the API
      x-need: server-admin
      parameters:
        - {name: force, in: query, description: Even if its database cannot be reached., schema: {type: boolean}}
      responses: *done

  /api/v1/sources/{name}/pause:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: pauseSource
      tags: [sources]
      summary: Pause a source, also across restarts
      x-need: server-admin
      responses: *source

  /api/v1/sources/{name}/resume:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: resumeSource
      tags: [sources]
      summary: Resume a source that is paused or stopped
      x-need: server-admin
      responses: *source

  /api/v1/sources/{name}/seek:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: seekSource
      tags: [sources]
      summary: Move a source's offsets
      x-need: server-admin
      parameters:
        - {name: to, in: query, required: true, description: "earliest, latest, nearest, group, a time or an offset.", schema: {type: string}}
        - {name: topic, in: query, schema: {type: string}}
        - {name: partition, in: query, schema: {type: integer}}
      responses: *source

  /api/v1/sources/{name}/check:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: checkSource
      tags: [sources]
      summary: Compare a database's tables with their replicas, and wait up to 20 seconds for the result
      x-need: server-admin
      parameters:
        - {name: id, in: query, description: Waits for this check instead of starting one., schema: {type: integer}}
      responses:
        "200":
          description: The check.
          content:
            application/json:
              schema:
                type: object
                required: [id, done]
                properties:
                  id: {type: integer}
                  done: {type: boolean}
                  equal: {type: boolean}
                  time: {type: string}
                  tables:
                    type: array
                    items:
                      type: object
                      required: [source-table, table, equal]
                      properties:
                        source-table: {type: string}
                        table: {type: string}
                        equal: {type: [boolean, "null"], description: Null if it could not be compared.}
                        reason: {type: string}
                        rows: {type: integer}
                        source-rows: {type: integer}
                        checksum: {type: string}
                        source-checksum: {type: string}
        default: *error

  /api/v1/sources/{name}/resync:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: resyncSource
      tags: [sources]
      summary: Copy one table of a database again, or start afresh with all
      x-need: server-admin
      parameters:
        - {name: table, in: query, schema: {type: string}}
      responses: *source

  /api/v1/overview:
    get:
      operationId: getOverview
      tags: [monitoring]
      summary: Give the node's recent history, the alerts, and the tables that the caller may read
      x-need: sign-in
      parameters:
        - {name: since, in: query, description: Only history after this `time-ms`., schema: {type: integer}}
        - &cluster {name: cluster, in: query, description: Add the other nodes' figures and alerts., schema: {type: boolean}}
      responses:
        "200":
          description: The overview.
          content: {application/json: {schema: {$ref: "#/components/schemas/Overview"}}}
        default: *error

  /api/v1/tables:
    get:
      operationId: searchTables
      tags: [monitoring]
      summary: Search and page the tables that the caller may read, with their figures
      x-need: sign-in
      parameters:
        - {name: match, in: query, description: Only tables whose names hold this text. ASCII case is ignored., schema: {type: string}}
        - {name: after, in: query, description: The `next` of the page before., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
        - *cluster
      responses:
        "200":
          description: The tables that the text names come first, then those in trouble, then the rest by name.
          content:
            application/json:
              schema:
                type: object
                required: [time-ms, started-ms, nodes, tables, count, skipped, next]
                properties:
                  time-ms: {type: integer}
                  started-ms: {type: integer}
                  nodes: {$ref: "#/components/schemas/AskedNodes"}
                  tables: {type: array, items: {$ref: "#/components/schemas/TableFigures"}}
                  count: {type: integer, description: All matches.}
                  skipped: {type: integer, description: The matches before this page.}
                  next: {type: [string, "null"]}
        default: *error

  /api/v1/tables/{table}/activity:
    parameters: [$ref: "#/components/parameters/table"]
    get:
      operationId: getActivity
      tags: [monitoring]
      summary: Give a table's status, writers and conflicts
      x-need: read
      parameters: [*cluster]
      responses:
        "200":
          description: The activity.
          content: {application/json: {schema: {$ref: "#/components/schemas/Activity"}}}
        default: *error

  /api/v1/storage:
    get:
      operationId: countStorageRequests
      tags: [monitoring]
      summary: Count this node's requests to remote storage
      x-need: read
      responses:
        "200":
          description: Counts by store and by kind.
          content:
            application/json:
              schema:
                type: object
                additionalProperties: {type: object, additionalProperties: {type: integer}}
        default: *error

  /api/v1/me:
    get:
      operationId: describeCaller
      tags: [access]
      summary: Say who the caller is
      x-need: nothing
      responses:
        "200":
          description: The principal is null without a valid token.
          content:
            application/json:
              schema:
                type: object
                required: [authentication, principal, grants]
                properties:
                  authentication: {type: boolean}
                  principal: {type: [string, "null"]}
                  grants: {type: array, items: {$ref: "#/components/schemas/Grant"}}
        default: *error

  /api/v1/routes:
    get:
      operationId: listRoutes
      tags: [access]
      summary: List every route with what it needs
      x-need: sign-in
      responses:
        "200":
          description: The routes.
          content:
            application/json:
              schema:
                type: object
                required: [routes]
                properties:
                  routes:
                    type: array
                    items:
                      type: object
                      required: [method, path, need]
                      properties:
                        method: {type: string}
                        path: {type: string}
                        need: {enum: [nothing, sign-in, read, write, admin, server-admin, node]}
        default: *error

  /api/v1/principals:
    get:
      operationId: listPrincipals
      tags: [access]
      summary: List the principals
      x-need: server-admin
      responses:
        "200":
          description: The principals.
          content:
            application/json:
              schema:
                type: object
                required: [principals]
                properties:
                  principals:
                    type: array
                    items:
                      type: object
                      required: [name, token-issued]
                      properties:
                        name: {type: string}
                        token-issued: {$ref: "#/components/schemas/Time"}
        default: *error
    post:
      operationId: createPrincipal
      tags: [access]
      summary: Create a principal
      x-need: server-admin
      requestBody:
        required: true
        content:
          application/json:
            schema: {type: object, required: [name], properties: {name: {type: string}}}
      responses:
        "201": &token
          description: The token, which is shown only this once.
          content:
            application/json:
              schema:
                type: object
                required: [name, token]
                properties: {name: {type: string}, token: {type: string}}
        default: *error

  /api/v1/principals/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    delete:
      operationId: dropPrincipal
      tags: [access]
      summary: Drop a principal and its grants
      x-need: server-admin
      responses: *done

  /api/v1/principals/{name}/rotate:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: rotateToken
      tags: [access]
      summary: Replace a principal's token
      x-need: server-admin
      responses:
        "200": *token
        default: *error

  /api/v1/grants:
    get:
      operationId: listGrants
      tags: [access]
      summary: List the caller's grants, and those that the caller could revoke
      x-need: sign-in
      parameters:
        - {name: principal, in: query, schema: {type: string}}
      responses:
        "200":
          description: The grants.
          content:
            application/json:
              schema:
                type: object
                required: [grants]
                properties:
                  grants: {type: array, items: {$ref: "#/components/schemas/Grant"}}
        default: *error
    post:
      operationId: grant
      tags: [access]
      summary: Set a principal's level on a scope. It needs `admin` there.
      x-need: sign-in
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Grant", required: [principal]}}
      responses:
        "200":
          description: The grant.
          content: {application/json: {schema: {$ref: "#/components/schemas/Grant"}}}
        default: *error
    delete:
      operationId: revoke
      tags: [access]
      summary: Revoke a grant. It needs `admin` on the scope.
      x-need: sign-in
      parameters:
        - {name: principal, in: query, required: true, schema: {type: string}}
        - {name: scope, in: query, required: true, schema: {type: string}}
      responses: *done

  /api/v1/limits:
    get:
      operationId: listLimits
      tags: [access]
      summary: List the limits that can bind the caller, or for a server admin all, with their usage
      x-need: sign-in
      responses:
        "200":
          description: In order of subject.
          content:
            application/json:
              schema:
                type: object
                required: [limits]
                properties:
                  limits: {type: array, items: {$ref: "#/components/schemas/Limit"}}
        default: *error
    post:
      operationId: setLimit
      tags: [access]
      summary: Set a limit's amounts. One that is left out stays, and null lifts one.
      x-need: server-admin
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/Limit"}}
      responses:
        "200":
          description: The limit.
          content: {application/json: {schema: {$ref: "#/components/schemas/Limit"}}}
        default: *error
    delete:
      operationId: removeLimit
      tags: [access]
      summary: Remove a subject's limit
      x-need: server-admin
      parameters:
        - {name: subject, in: query, required: true, schema: {type: string}}
      responses: *done

  /api/v1/audit:
    get:
      operationId: listAudit
      tags: [access]
      summary: Read the audit log
      x-need: server-admin
      parameters:
        - {name: principal, in: query, schema: {type: string}}
        - {name: action, in: query, schema: {type: string}}
        - {name: subject, in: query, schema: {type: string}}
        - {name: since, in: query, schema: {$ref: "#/components/schemas/Duration"}}
        - {name: before, in: query, description: The last page's `next-before`., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 10000, default: 100}}
      responses:
        "200":
          description: The newest first.
          content:
            application/json:
              schema:
                type: object
                required: [entries]
                properties:
                  entries: {type: array, items: {$ref: "#/components/schemas/AuditEntry"}}
                  next-before: {type: string}
        default: *error

  /api/v1/namespaces/{namespace}/locks:
    parameters: [$ref: "#/components/parameters/namespace"]
    get:
      operationId: listLocks
      tags: [cluster]
      summary: List a namespace's locks
      x-need: read
      responses:
        "200":
          description: Those that are held.
          content:
            application/json:
              schema:
                type: object
                required: [locks]
                properties:
                  locks: {type: array, items: {$ref: "#/components/schemas/Lock"}}
        default: *error

  /api/v1/namespaces/{namespace}/locks/{name}:
    parameters: &lockPath
      - $ref: "#/components/parameters/namespace"
      - $ref: "#/components/parameters/name"
    get:
      operationId: getLock
      tags: [cluster]
      summary: Describe a lock that is held
      x-need: read
      responses: &lock
        "200":
          description: The lock.
          content: {application/json: {schema: {$ref: "#/components/schemas/Lock"}}}
        default: *error
    post:
      operationId: acquireLock
      tags: [cluster]
      summary: Acquire a lock, or get 409
      x-need: write
      parameters: [$ref: "#/components/parameters/idempotencyKey"]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              properties:
                ttl: {$ref: "#/components/schemas/Duration"}
                wait: {$ref: "#/components/schemas/Duration"}
                holder: {type: string}
      responses: *lock

  /api/v1/namespaces/{namespace}/locks/{name}/renew:
    parameters: *lockPath
    post:
      operationId: renewLock
      tags: [cluster]
      summary: Extend a lock
      x-need: write
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [token]
              properties:
                token: {$ref: "#/components/schemas/Id"}
                ttl: {$ref: "#/components/schemas/Duration"}
      responses: *lock

  /api/v1/namespaces/{namespace}/locks/{name}/release:
    parameters: *lockPath
    post:
      operationId: releaseLock
      tags: [cluster]
      summary: Release a lock
      x-need: write
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [token]
              properties:
                token: {$ref: "#/components/schemas/Id"}
      responses: *done

  /api/v1/tables/{table}/committer:
    parameters: [$ref: "#/components/parameters/table"]
    get:
      operationId: getCommitter
      tags: [cluster]
      summary: Name the node that commits to a table
      x-need: read
      responses:
        "200":
          description: The node, and its lease's fencing token.
          content:
            application/json:
              schema:
                type: object
                required: [url, token]
                properties: {url: {type: string}, token: {type: integer}}
        default: *error

  /api/v1/nodes:
    get:
      operationId: listNodes
      tags: [cluster]
      summary: List the nodes
      x-need: read
      responses:
        "200":
          description: The nodes.
          content:
            application/json:
              schema:
                type: object
                required: [nodes]
                properties:
                  nodes: {type: array, items: {$ref: "#/components/schemas/Node"}}
        default: *error

  /api/v1/nodes/publish:
    post:
      operationId: askToPublish
      tags: [cluster]
      summary: Between nodes only. Publish a table's staged rows.
      x-need: node
      requestBody: &nodeRequest
        required: true
        content: {application/json: {schema: {type: object}}}
      responses: &nodeReply
        "204": {description: Done.}
        "421":
          description: This node does not hold the table's lease.
          content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
        default: *error

  /api/v1/nodes/load:
    post:
      operationId: announceLoad
      tags: [cluster]
      summary: Between nodes only. Publish for a reader.
      x-need: node
      requestBody: *nodeRequest
      responses: *nodeReply

  /api/v1/nodes/begin-turn:
    post:
      operationId: beginTurn
      tags: [cluster]
      summary: Between nodes only. Give a commit a turn at the head.
      x-need: node
      requestBody: *nodeRequest
      responses: *nodeReply

  /api/v1/nodes/figures:
    post:
      operationId: askForFigures
      tags: [cluster]
      summary: Between nodes only. Give this node's counts and alerts.
      x-need: node
      requestBody: *nodeRequest
      responses:
        "200":
          description: The figures, in a form that may change with any release.
          content: {application/json: {schema: {type: object, additionalProperties: true}}}
        default: *error

  /api/v1/nodes/end-turn:
    post:
      operationId: endTurn
      tags: [cluster]
      summary: Between nodes only. End a turn.
      x-need: node
      requestBody: *nodeRequest
      responses: *nodeReply

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}

  parameters:
    table:
      name: table
      in: path
      required: true
      description: "`namespace.name`. A part that holds a dot is put in backticks."
      schema: {type: string}
    namespace: {name: namespace, in: path, required: true, description: With dots if nested., schema: {type: string}}
    name: {name: name, in: path, required: true, schema: {type: string}}
    id: {name: id, in: path, required: true, schema: {type: string}}
    producer: {name: Lakegate-Producer, in: header, description: With a sequence it makes a resend harmless., schema: {type: string}}
    sequence: {name: Lakegate-Sequence, in: header, description: Rises by 1., schema: {type: integer, minimum: 1}}
    idempotencyKey: {name: Idempotency-Key, in: header, description: Makes a resend harmless., schema: {type: string}}
    contentEncoding: {name: Content-Encoding, in: header, schema: {enum: [gzip, zstd]}}
    visibility: {name: wait, in: query, schema: {enum: [durable, visible], default: durable}}
    onError: {name: on-error, in: query, schema: {enum: [fail, dead-letter], default: fail}}
    binary: {name: binary, in: query, description: How text spells bytes., schema: {enum: [base64, hex], default: base64}}
    epochUnit: {name: epoch-unit, in: query, description: Lets numbers into timestamp columns., schema: {enum: [s, ms, us, ns]}}
    columns: {name: columns, in: query, description: With commas between them., schema: {type: string}}
    where: {name: where, in: query, schema: {type: string}, example: level = 'WARN' AND n > 5}
    asOf: {name: as-of, in: query, description: "An ISO 8601 time, or milliseconds since 1970.", schema: {type: string}}
    ifHead: {name: if-head, in: query, description: "Answer 409 unless this is the head, once staged rows are published. Pass the dry run's `previous-snapshot-id`, or 0 for null.", schema: {$ref: "#/components/schemas/Id"}}
    dryRun: {name: dry-run, in: query, schema: {type: boolean}}
    ref: {name: ref, in: query, description: A tag or branch., schema: {type: string}}
    raw: {name: raw, in: query, description: Leave CSV text that resembles a formula unchanged., schema: {type: boolean}}

  responses:
    Error:
      description: |
        400, 413, 415 and 422: fix the request. 401 and 403: sign in, or get the grant.
        404: it does not exist. 409: look again, then decide. 429 and 503: nothing was applied, so
        send it again later. 500: it may have been applied.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  schemas:
    Id: {type: integer, format: int64}
    OptionalId: {type: [integer, "null"], format: int64}
    Time: {type: string, format: date-time}
    Duration: {type: string, examples: [500ms, 60s, 15m, 1h, 7d]}
    Texts: {type: array, items: {type: string}}
    TextsByName: {type: object, additionalProperties: {type: string}}

    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [message, type, code]
          properties: {message: {type: string}, type: {type: string}, code: {type: integer}}

    Acknowledgement:
      type: object
      required: [rows, duplicate]
      properties:
        rows: {type: integer}
        duplicate: {type: boolean, description: Whether an earlier request brought these rows.}
        dead-letters: {type: integer}
        rescued: {type: integer, description: Rows with a value in the column _rescued.}
        cut-times: {type: integer, description: Times that were finer than their column.}
        mended-texts: {type: integer, description: Halves of characters that became U+FFFD.}
        snapshot-id: {$ref: "#/components/schemas/OptionalId"}
        message: {type: string, description: Why the rows are not visible yet.}

    IngestDryRun:
      type: object
      required: [dry-run, rows, columns, creates-table, keyed, left-out, dead-letters, reasons]
      properties:
        dry-run: {const: true}
        rows: {type: integer}
        creates-table: {type: boolean}
        keyed: {type: boolean}
        left-out: {type: array, items: {type: string}, description: Fields in which no value shows a type.}
        rescued: {type: integer}
        cut-times: {type: integer}
        mended-texts: {type: integer}
        dead-letters: {type: integer}
        reasons:
          description: Of the first 100 dead letters.
          type: array
          items: {type: object, properties: {position: {type: integer}, reason: {type: string}}}
        columns:
          description: The top-level columns that the table would have.
          type: array
          items:
            type: object
            required: [name, type, new, values, samples]
            properties:
              name: {type: string}
              type: {type: string}
              new: {type: boolean}
              previous-type: {type: string}
              values: {type: integer, description: How many rows are not null.}
              samples: {type: array, items: {type: [string, "null"]}, description: "The first 10 values, cut to 200 bytes."}
              rounded: {type: string, description: A number that loses digits.}
              text-because-of: {type: array, items: {type: string}, description: The few words among its numbers or dates.}

    Transaction:
      type: object
      required: [id, status, opened, updated, timeout, writes, tables]
      properties:
        id: {type: string}
        status: {enum: [open, prepared, committed, aborted]}
        opened: {$ref: "#/components/schemas/Time"}
        updated: {$ref: "#/components/schemas/Time"}
        timeout: {$ref: "#/components/schemas/Duration"}
        prepared-timeout: {$ref: "#/components/schemas/Duration"}
        writes: {type: integer}
        reason: {type: string, description: Why it was aborted.}
        tables:
          type: array
          items:
            type: object
            required: [table, rows]
            properties:
              table: {type: string}
              rows: {type: integer}
              replace: {$ref: "#/components/schemas/Texts"}
              snapshot-id: {$ref: "#/components/schemas/Id"}

    ScanCounts:
      type: object
      required: [snapshot-id, rows, decoded-rows]
      properties:
        snapshot-id: {$ref: "#/components/schemas/OptionalId"}
        rows: {type: integer}
        decoded-rows: {type: integer}
        scanned-files: {type: integer}
        scanned-bytes: {type: integer}
        skipped-files: {type: integer}
        skipped-bytes: {type: integer}

    Consumer:
      type: object
      required: [name, snapshot-id, expires-ms, lapsed]
      properties:
        name: {type: string}
        snapshot-id: {$ref: "#/components/schemas/Id"}
        expires-ms: {type: integer}
        lapsed: {type: boolean}

    Table:
      type: object
      required: [name, uuid, location, format-version, properties, columns, partitioning, snapshots,
                 current-snapshot-id, staged, set-aside, warnings, maintenance]
      properties:
        name: {type: string}
        uuid: {type: string}
        location: {type: string}
        format-version: {type: integer}
        properties: {$ref: "#/components/schemas/TextsByName"}
        columns:
          type: array
          items:
            type: object
            required: [name, type, required]
            properties: {name: {type: string}, type: {type: string}, required: {type: boolean}}
        partitioning: {$ref: "#/components/schemas/Texts"}
        snapshots: {type: integer}
        current-snapshot-id: {$ref: "#/components/schemas/OptionalId"}
        rows: {type: [integer, "null"], description: "As a scan would give. Null if not counted."}
        size-bytes: {type: integer}
        data-files: {type: integer}
        delete-files: {type: integer}
        staged:
          type: object
          required: [rows, batches]
          properties: {rows: {type: integer}, batches: {type: integer}}
        input:
          type: object
          description: What this node has taken since it started.
          properties:
            rows: {type: integer}
            rescued: {type: integer}
            cut-times: {type: integer}
            dead-letters: {type: integer}
            refused-bodies: {type: integer}
        set-aside:
          type: array
          items:
            type: object
            required: [ticket, rows, reason]
            properties: {ticket: {type: integer}, rows: {type: integer}, reason: {type: string}}
        warnings: {$ref: "#/components/schemas/Texts"}
        history:
          type: object
          required: [retain, from, every-commit-from, bytes]
          properties:
            retain: {$ref: "#/components/schemas/Duration"}
            from: {type: [string, "null"], format: date-time}
            every-commit-from: {type: [string, "null"], format: date-time}
            bytes: {type: integer, description: Of the files that only history holds.}
        follows:
          description: Null unless the table follows another format's table.
          type: [object, "null"]
          properties:
            source: {type: string}
            format: {type: string}
            version: {type: string, description: The source's version that the table shows.}
            error: {type: [string, "null"], description: Why the table cannot catch up.}
        mirrors:
          description: By format.
          type: object
          additionalProperties: {$ref: "#/components/schemas/Mirror"}
        maintenance:
          type: object
          required: [mode, health, next]
          properties:
            mode: {type: string}
            health:
              type: object
              properties:
                small-files: {type: integer}
                unmerged-deletes: {type: integer}
                manifests: {type: integer}
                retired-snapshots: {type: integer}
                files-to-delete: {type: integer}
                problem: {type: string}
            next: {$ref: "#/components/schemas/TextsByName"}
            last: {$ref: "#/components/schemas/TextsByName"}

    Mirror:
      type: object
      required: [location, status, lag-ms]
      properties:
        location: {type: string}
        status: {enum: [current, behind, blocked]}
        version: {type: [string, "null"]}
        snapshot-id: {$ref: "#/components/schemas/OptionalId"}
        lag-ms: {type: integer}
        reason: {type: string, description: What blocks it.}
        files-to-rewrite: {type: integer}
        pinned-files: {type: integer}
        pinned-bytes: {type: integer}

    Layout:
      type: object
      required: [target-file-bytes, file-sizes, partition-count, partitions]
      properties:
        target-file-bytes: {type: integer}
        file-sizes:
          type: array
          items:
            type: object
            required: [below-bytes, files, bytes]
            properties:
              below-bytes: {type: [integer, "null"]}
              files: {type: integer}
              bytes: {type: integer}
        partition-count: {type: integer}
        median-partition-bytes: {type: integer}
        partitions-truncated: {type: boolean, description: "Whether partitions beyond 200,000 were left out."}
        partitions:
          description: The 50 largest.
          type: array
          items:
            type: object
            required: [name, files, delete-files, rows, bytes]
            properties:
              name: {type: string}
              files: {type: integer}
              delete-files: {type: integer}
              rows: {type: [integer, "null"]}
              bytes: {type: integer}

    Task:
      enum: [compact, compact-deletes, cluster, retype, expire-partitions, expire-snapshots,
             rewrite-manifests, remove-orphans, rewrite-for-mirrors]

    History:
      type: object
      required: [snapshots]
      properties:
        snapshots:
          type: array
          items:
            description: A count that would need the data files is null.
            type: object
            required: [snapshot-id, time, operation, author, added-rows, deleted-rows, rows]
            properties:
              snapshot-id: {$ref: "#/components/schemas/Id"}
              parent-snapshot-id: {$ref: "#/components/schemas/OptionalId"}
              time: {$ref: "#/components/schemas/Time"}
              operation: {type: string}
              author: {type: string}
              added-rows: {type: [integer, "null"]}
              deleted-rows: {type: [integer, "null"]}
              rows: {type: [integer, "null"]}
              refs: {$ref: "#/components/schemas/Texts"}
              summary: {$ref: "#/components/schemas/TextsByName"}

    ChosenState:
      type: object
      required: [snapshot-id, time, dry-run]
      properties:
        snapshot-id: {$ref: "#/components/schemas/Id"}
        time: {$ref: "#/components/schemas/Time"}
        dry-run: {type: boolean}
        tag: {type: string}
        rows: {type: [integer, "null"]}
        previous-snapshot-id: {$ref: "#/components/schemas/OptionalId"}
        previous-rows: {type: [integer, "null"]}

    RowEdit:
      description: It has no snapshot if nothing changed, and in a dry run.
      type: object
      required: [snapshot-id, deleted-rows, dry-run]
      properties:
        snapshot-id: {$ref: "#/components/schemas/OptionalId"}
        deleted-rows: {type: integer}
        added-rows: {type: integer}
        skipped-rows: {type: integer}
        previous-snapshot-id: {$ref: "#/components/schemas/Id"}
        dry-run: {type: boolean}

    NewTable:
      type: object
      required: [table, location, snapshot-id]
      properties:
        table: {type: string}
        location: {type: string}
        snapshot-id: {$ref: "#/components/schemas/OptionalId"}

    Report:
      description: What a task did or would do. Its counts and lists depend on the task.
      type: [object, "null"]

    Job:
      description: A dry run has only its task, status, result and fingerprint.
      type: object
      required: [task, status, result]
      properties:
        job: {type: integer}
        task: {anyOf: [$ref: "#/components/schemas/Task", const: erase]}
        automatic: {type: boolean}
        status: {enum: [queued, running, done, failed, dry-run]}
        created: {$ref: "#/components/schemas/Time"}
        updated: {$ref: "#/components/schemas/Time"}
        result: {$ref: "#/components/schemas/Report"}
        error: {type: string}
        fingerprint: {type: string}

    Verification:
      type: object
      required: [ok, snapshots, manifests, files, problems, more-problems]
      properties:
        ok: {type: boolean}
        snapshots: {type: integer}
        manifests: {type: integer}
        files: {type: integer}
        more-problems: {type: integer}
        problems:
          type: array
          items:
            type: object
            required: [file, problem]
            properties:
              file: {type: string}
              problem: {type: string}
              snapshot-id: {$ref: "#/components/schemas/Id"}

    Format: {enum: [iceberg, delta, hudi, paimon, parquet]}

    Import:
      type: object
      required: [table, source, format, dry-run, rows]
      properties:
        table: {type: string}
        source: {type: string}
        format: {$ref: "#/components/schemas/Format"}
        version: {type: [string, "null"], description: Of the source.}
        dry-run: {type: boolean}
        rows: {type: integer}
        deleted-rows: {type: integer}
        follow: {type: boolean}
        files-in-place: {type: integer}
        bytes-in-place: {type: integer}
        files-rewritten: {type: integer}
        bytes-rewritten: {type: integer}
        rewrite-reasons: {type: object, additionalProperties: {type: integer}}
        schema: {type: object, description: As Iceberg spells it.}
        partition-spec: {type: object, description: As Iceberg spells it.}
        notes: {$ref: "#/components/schemas/Texts"}
        location: {type: string}
        snapshot-id: {$ref: "#/components/schemas/Id"}

    Reconciliation:
      type: object
      required: [status, state, storage, lost-versions, lost-staged-objects, snapshots-since-restore]
      properties:
        status: {enum: [level, behind, held, adopted, discarded]}
        state: &version
          type: [object, "null"]
          required: [metadata-location, updated-ms, current-snapshot-id, rows]
          properties:
            metadata-location: {type: string}
            updated-ms: {type: integer}
            current-snapshot-id: {$ref: "#/components/schemas/OptionalId"}
            rows: {type: [integer, "null"]}
        storage: *version
        lost-versions: {type: integer}
        lost-staged-objects: {type: integer}
        snapshots-since-restore: {type: integer}

    DatabaseSettings:
      type: object
      required: [name, type, url, namespace]
      properties:
        name: {type: string}
        type: {enum: [postgres, mysql]}
        url: {type: string}
        namespace: {type: string}
        tables: {$ref: "#/components/schemas/Texts"}

    KafkaSettings:
      type: object
      required: [name, brokers, topics]
      properties:
        name: {type: string}
        brokers: {type: string}
        topics: {$ref: "#/components/schemas/Texts"}
        table: {type: string}
        namespace: {type: string, description: "With Debezium, in place of `table`."}
        format: {enum: [json, avro, protobuf, debezium], default: json}
        start: {type: string, default: earliest}
        on-error: {enum: [dead-letter, fail], description: "By default `dead-letter`, or with Debezium `fail`."}
        group: {type: string}
        consumers: {type: integer, minimum: 1, maximum: 64, default: 1}
        linger: {$ref: "#/components/schemas/Duration"}
        metadata: {type: array, items: {enum: [topic, partition, offset, timestamp, key]}}
        options: {type: object, description: Of decoding.}
        properties: {type: object, description: For librdkafka.}
        registry: {type: object, description: For Avro and Protobuf.}

    Source:
      oneOf:
        - $ref: "#/components/schemas/KafkaSource"
        - $ref: "#/components/schemas/DatabaseSource"

    DatabaseSource:
      type: object
      required: [name, type, origin, database, namespace, state, error, rows, lag-ms, tables]
      properties:
        name: {type: string}
        type: {enum: [postgres, mysql]}
        origin: {const: api}
        database: {type: string}
        namespace: {type: string}
        state: {enum: [running, copying, degraded, retrying, paused, stopped]}
        error: {type: [string, "null"]}
        rows: {type: integer}
        lag-ms: {type: [integer, "null"]}
        held-log-bytes: {type: [integer, "null"]}
        last-check: {type: [object, "null"], additionalProperties: true}
        tables:
          type: array
          items:
            type: object
            required: [source-table, table, state, reason]
            properties:
              source-table: {type: string}
              table: {type: string}
              state: {enum: [copying, streaming, different, blocked, dropped]}
              reason: {type: [string, "null"]}

    KafkaSource:
      type: object
      required: [name, type, origin, brokers, format, topics, group, state, error, lag, partitions]
      properties:
        name: {type: string}
        type: {const: kafka}
        origin: {enum: [api, file]}
        brokers: {type: string}
        format: {enum: [json, avro, protobuf, debezium]}
        topics: {$ref: "#/components/schemas/Texts"}
        table: {type: string}
        namespace: {type: string}
        group: {type: string}
        state: {enum: [running, retrying, paused, stopped]}
        error: {type: [string, "null"]}
        rows: {type: integer}
        dead-letters: {type: integer}
        fenced-batches: {type: integer}
        notice: {type: [string, "null"], description: Names the patterns that match no topic.}
        message:
          type: string
          description: From adding a source, if it goes on from the offsets of an earlier one of its name.
        lag: {type: [integer, "null"]}
        partitions:
          type: array
          items:
            type: object
            required: [topic, partition, offset, end-offset, lag, consumer]
            properties:
              topic: {type: string}
              partition: {type: integer}
              offset: {type: [integer, "null"]}
              end-offset: {type: [integer, "null"]}
              lag: {type: [integer, "null"]}
              consumer: {type: [integer, "null"]}

    Commits:
      description: Engines' commits of snapshots, by outcome.
      type: object
      required: [direct, rebased, refused, failed]
      properties:
        direct: {type: integer}
        rebased: {type: integer}
        refused: {type: integer}
        failed: {type: integer}

    Alert:
      type: object
      required: [name, severity, title, action, table, source, since-ms, cause]
      properties:
        name: {type: string}
        severity: {enum: [warning, critical]}
        title: {type: string}
        action: {type: string}
        table: {type: [string, "null"]}
        source: {type: [string, "null"]}
        node: {type: [string, "null"], description: "With `cluster`, its node if only one of several raises it."}
        since-ms: {type: integer}
        cause: {type: string}

    AskedNodes:
      description: Empty without `cluster`, and on a server that is alone.
      type: array
      items:
        type: object
        required: [url, error]
        properties:
          url: {type: [string, "null"], description: Null without `read` on `*`.}
          error: {type: [string, "null"], description: Why the node's figures are missing.}

    TableFigures:
      type: object
      required: [name, status, alerts]
      properties:
        name: {type: string}
        status: &tableStatus {enum: [ok, warning, critical]}
        trouble: &trouble {type: [string, "null"], description: The reason for the status.}
        alerts: {$ref: "#/components/schemas/Texts"}
        backlog-rows: {type: integer}
        freshness-ms: {type: integer}
        set-aside-batches: {type: integer}
        rows-per-second: {type: number}
        commit-queue: {type: integer}
        last-write-ms: {type: [integer, "null"]}
        rows: {type: integer}
        bytes: {type: integer}
        dead-letters: {type: integer}
        commits: {$ref: "#/components/schemas/Commits"}

    Overview:
      type: object
      required: [time-ms, started-ms, interval-ms, totals, history, alerts, alert-rules, tables,
                 tables-truncated]
      properties:
        time-ms: {type: integer}
        started-ms: {type: integer}
        interval-ms: {type: integer}
        nodes: {$ref: "#/components/schemas/AskedNodes"}
        totals:
          type: object
          required: [rows, bytes, dead-letters, commits]
          properties:
            rows: {type: integer}
            bytes: {type: integer}
            dead-letters: {type: integer}
            commits: {$ref: "#/components/schemas/Commits"}
        history:
          description: Parallel arrays, oldest first. Null means that there was nothing to measure.
          type: object
          properties:
            time-ms: {type: array, items: {type: integer}}
            rows-per-second: &series {type: array, maxItems: 600, items: {type: [number, "null"]}}
            bytes-per-second: *series
            ack-p99-ms: *series
            commit-p99-ms: *series
            commits-per-second: *series
            rebased-per-second: *series
            refused-per-second: *series
            throttles-per-second: *series
            commit-queue: *series
            backlog-rows: *series
            freshness-ms: *series
        alerts: {type: array, items: {$ref: "#/components/schemas/Alert"}}
        alert-rules:
          type: array
          items:
            type: object
            required: [name, severity, title, action, threshold, for-ms]
            properties:
              name: {type: string}
              severity: {enum: [warning, critical]}
              title: {type: string}
              action: {type: string}
              threshold: {type: number}
              for-ms: {type: integer}
        tables-truncated: {type: boolean}
        table-count: {description: Null if there are too many to count., type: [integer, "null"]}
        state-readable: {type: boolean, description: Whether the node could read the state when it last looked.}
        tables:
          description: Those in trouble first, then by their last write.
          type: array
          maxItems: 200
          items: {$ref: "#/components/schemas/TableFigures"}

    Activity:
      type: object
      required: [name, time-ms, started-ms, rows, bytes, dead-letters, commits, commit-queue,
                 writers, conflicts, alerts]
      properties:
        name: {type: string}
        time-ms: {type: integer}
        started-ms: {type: integer}
        rows: {type: integer}
        bytes: {type: integer}
        dead-letters: {type: integer}
        commits: {$ref: "#/components/schemas/Commits"}
        commit-queue: {type: integer}
        nodes: {$ref: "#/components/schemas/AskedNodes"}
        status: *tableStatus
        trouble: *trouble
        failing-source:
          description: A source of its rows that has an error. Null without `read` on `*`.
          type: [object, "null"]
          properties: {name: {type: string}, error: {type: string}}
        backlog-rows: {type: integer}
        freshness-ms: {type: integer}
        set-aside-batches: {type: integer}
        rows-per-second: {type: number}
        last-write-ms: {type: [integer, "null"]}
        alerts: {type: array, items: {$ref: "#/components/schemas/Alert"}}
        writers:
          type: array
          maxItems: 32
          items:
            type: object
            required: [kind, name, principal, last-ms, rows, bytes, dead-letters, commits]
            properties:
              kind: {type: string, examples: [engine, http, flight, kafka]}
              name: {type: string}
              principal: {type: [string, "null"]}
              last-ms: {type: integer}
              rows: {type: integer}
              bytes: {type: integer}
              dead-letters: {type: integer}
              commits: {$ref: "#/components/schemas/Commits"}
        conflicts:
          type: array
          maxItems: 20
          items:
            type: object
            required: [time-ms, writer, principal, request-id, reason]
            properties:
              time-ms: {type: integer}
              writer: {type: string}
              principal: {type: [string, "null"]}
              request-id: {type: string}
              reason: {type: string}

    Grant:
      type: object
      required: [scope, level]
      properties:
        principal: {type: string}
        scope: {type: string, examples: [db.events, db.*, "*"]}
        level: {enum: [read, write, admin]}

    Limit:
      type: object
      required: [subject]
      properties:
        subject: {type: string, examples: [etl, "user:ann", sales.*]}
        requests-per-second: {type: [integer, "null"], minimum: 1}
        bytes-per-second: {type: [integer, "null"], minimum: 1}
        stored-bytes: {type: [integer, "null"], minimum: 0, description: Only for a namespace.}
        usage:
          type: object
          readOnly: true
          description: In listings, for all nodes together.
          required: [requests-per-second, bytes-per-second, refusals]
          properties:
            requests-per-second: {type: number}
            bytes-per-second: {type: integer}
            refusals: {type: integer, description: Since the limit was set or this node started.}
            stored-bytes: {type: integer}
            unmeasured-tables: {type: integer, description: They count with their last known size.}

    AuditEntry:
      type: object
      required: [id, time, principal, action, subject, detail, outcome, requests]
      properties:
        id: {type: string}
        time: {$ref: "#/components/schemas/Time"}
        principal: {type: string}
        action: {type: string}
        subject: {type: string}
        detail: {type: string}
        outcome: {type: string}
        requests: {type: integer}

    Lock:
      type: object
      required: [name, token, holder, ttl, acquired, expires, left-ms]
      properties:
        name: {type: string}
        token: {$ref: "#/components/schemas/Id"}
        holder: {type: string}
        ttl: {$ref: "#/components/schemas/Duration"}
        acquired: {$ref: "#/components/schemas/Time"}
        expires: {$ref: "#/components/schemas/Time"}
        left-ms: {type: integer}

    Node:
      description: On SQLite it has only `url` and `self`.
      type: object
      required: [url, self]
      properties:
        url: {type: string}
        self: {type: boolean}
        tables: {type: integer}
        joined-ago-ms: {type: integer}
        lease-left-ms: {type: integer}
