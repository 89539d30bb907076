# Trino, for the slow suite. Its Iceberg client is much older than Spark's or Flink's.
channels: [conda-forge, nodefaults]
dependencies:
  - trino-server=434
