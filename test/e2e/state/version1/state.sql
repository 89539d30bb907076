-- The state's tables as version 1 made them.
CREATE TABLE versions (version BIGINT PRIMARY KEY);
INSERT INTO versions VALUES (1);
CREATE TABLE namespaces (
  name TEXT PRIMARY KEY, parent TEXT NOT NULL, properties TEXT NOT NULL);
CREATE INDEX namespaces_by_parent ON namespaces (parent, name);
CREATE TABLE entries (
  id BIGINT PRIMARY KEY, namespace TEXT NOT NULL REFERENCES namespaces, name TEXT NOT NULL,
  is_view BIGINT NOT NULL, location TEXT NOT NULL, metadata_location TEXT NOT NULL,
  as_registered BIGINT NOT NULL,
  epoch BIGINT NOT NULL DEFAULT 0, last_ticket BIGINT NOT NULL DEFAULT 0,
  last_instant_ms BIGINT NOT NULL DEFAULT 0, UNIQUE (namespace, name));
CREATE TABLE commit_log (
  table_id BIGINT NOT NULL REFERENCES entries ON DELETE CASCADE, position BIGINT NOT NULL,
  snapshot_id BIGINT NOT NULL, sent_list TEXT NOT NULL, snapshot TEXT NOT NULL,
  logged_ms BIGINT NOT NULL,
  PRIMARY KEY (table_id, position), UNIQUE (table_id, snapshot_id));
CREATE TABLE replies (
  key TEXT PRIMARY KEY, request_hash TEXT NOT NULL, error_kind BIGINT, error TEXT,
  expires_ms BIGINT NOT NULL);
CREATE INDEX replies_by_expiry ON replies (expires_ms);
CREATE TABLE tickets (
  table_id BIGINT NOT NULL REFERENCES entries ON DELETE CASCADE, ticket BIGINT NOT NULL,
  uri TEXT NOT NULL, slices TEXT NOT NULL, instant_ms BIGINT NOT NULL,
  row_count BIGINT NOT NULL, size_bytes BIGINT NOT NULL, staged_ms BIGINT NOT NULL,
  set_aside TEXT, PRIMARY KEY (table_id, ticket));
CREATE TABLE receipts (
  table_id BIGINT NOT NULL REFERENCES entries ON DELETE CASCADE, producer TEXT NOT NULL,
  sequence BIGINT NOT NULL, body_hash TEXT NOT NULL, row_count BIGINT NOT NULL,
  ticket BIGINT NOT NULL, received_ms BIGINT NOT NULL,
  PRIMARY KEY (table_id, producer, sequence));
CREATE INDEX receipts_by_age ON receipts (received_ms);
CREATE TABLE consumers (
  table_id BIGINT NOT NULL REFERENCES entries ON DELETE CASCADE, name TEXT NOT NULL,
  snapshot_id BIGINT NOT NULL, expires_ms BIGINT NOT NULL, PRIMARY KEY (table_id, name));
CREATE TABLE write_jobs (
  table_id BIGINT NOT NULL REFERENCES entries ON DELETE CASCADE, instant_ms BIGINT NOT NULL,
  PRIMARY KEY (table_id, instant_ms));
CREATE TABLE borrowed_files (
  uri TEXT NOT NULL, table_id BIGINT NOT NULL REFERENCES entries ON DELETE CASCADE,
  PRIMARY KEY (uri, table_id));
CREATE INDEX borrowed_files_by_table ON borrowed_files (table_id);
CREATE TABLE retired_snapshots (
  table_id BIGINT NOT NULL REFERENCES entries ON DELETE CASCADE,
  retired_ms BIGINT NOT NULL, manifest_list TEXT NOT NULL,
  PRIMARY KEY (table_id, retired_ms, manifest_list));
CREATE TABLE dead_files (
  uri TEXT PRIMARY KEY, table_id BIGINT NOT NULL REFERENCES entries ON DELETE CASCADE,
  due_ms BIGINT NOT NULL, claimed BIGINT NOT NULL DEFAULT 0);
CREATE INDEX dead_files_by_due ON dead_files (table_id, due_ms);
CREATE TABLE purges (
  table_id BIGINT PRIMARY KEY, location TEXT NOT NULL, metadata_location TEXT NOT NULL,
  dropped_ms BIGINT NOT NULL);
CREATE TABLE jobs (
  id BIGINT PRIMARY KEY, table_id BIGINT NOT NULL REFERENCES entries ON DELETE CASCADE,
  task TEXT NOT NULL, parameters TEXT NOT NULL, automatic BIGINT NOT NULL,
  created_ms BIGINT NOT NULL, status BIGINT NOT NULL DEFAULT 0,
  runner BIGINT NOT NULL DEFAULT 0, updated_ms BIGINT NOT NULL,
  attempts BIGINT NOT NULL DEFAULT 0, for_server BIGINT NOT NULL DEFAULT 0,
  instant_ms BIGINT NOT NULL DEFAULT 0, progress TEXT NOT NULL DEFAULT '',
  error_kind BIGINT, error TEXT);
CREATE INDEX jobs_by_table ON jobs (table_id, id);
CREATE INDEX jobs_by_status ON jobs (status);
