"""Request bodies in each format that the gateway reads."""

import base64
import io
import json
from collections.abc import Callable

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet


def arrow_stream(rows: pa.Table) -> bytes:
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows)
    return sink.getvalue()


def parquet(rows: pa.Table) -> bytes:
    sink = io.BytesIO()
    pyarrow.parquet.write_table(rows, sink)
    return sink.getvalue()


def csv(rows: pa.Table) -> bytes:
    sink = io.BytesIO()
    pyarrow.csv.write_csv(rows, sink)
    return sink.getvalue()


def as_text(value: object) -> str:
    return base64.b64encode(value).decode() if isinstance(value, bytes) else str(value)


def json_array(rows: pa.Table) -> bytes:
    return json.dumps(rows.to_pylist(), default=as_text).encode()


def json_lines(rows: pa.Table) -> bytes:
    return "".join(json.dumps(row, default=as_text) + "\n" for row in rows.to_pylist()).encode()


# By short name: the content type and the encoder.
FORMATS: dict[str, tuple[str, Callable[[pa.Table], bytes]]] = {
    "ndjson": ("application/x-ndjson", json_lines),
    "json": ("application/json", json_array),
    "csv": ("text/csv", csv),
    "arrow": ("application/vnd.apache.arrow.stream", arrow_stream),
    "parquet": ("application/vnd.apache.parquet", parquet),
}


def encode(rows: pa.Table, name: str) -> tuple[bytes, str]:
    """The body and its content type, in the order that Server.post takes them."""
    content_type, encoder = FORMATS[name]
    return encoder(rows), content_type


def compress(body: bytes, encoding: str) -> bytes:
    """`encoding` is gzip or zstd."""
    return bytes(pa.compress(body, encoding, asbytes=True))
