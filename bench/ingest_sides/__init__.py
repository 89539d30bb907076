"""The rows and the sides of the ingest benchmark."""
