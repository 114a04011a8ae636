"""Tables with a few facts beside them, as Parquet files that any tool can open."""

import json
import zlib
from typing import Any

import pyarrow as pa
import pyarrow.parquet

from daskmds.store.objects import Objects

Facts = dict[str, Any]


def sealed(facts: Facts) -> bytes:
    """JSON with a checksum."""
    text = json.dumps(facts)
    return f'{{"crc32": {zlib.crc32(text.encode())}, "daskmds": {text}}}'.encode()


def unsealed(data: bytes) -> Facts | None:
    """None if it is damaged."""
    try:
        found = json.loads(data)
        return found["daskmds"] if zlib.crc32(json.dumps(found["daskmds"]).encode()) == found["crc32"] else None
    except (ValueError, KeyError, TypeError):
        return None


def encode(table: pa.Table, facts: Facts) -> bytes:
    steps = {field.name: "DELTA_BINARY_PACKED" for field in table.schema if pa.types.is_timestamp(field.type)}
    options = {"use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    out, table = pa.BufferOutputStream(), table.replace_schema_metadata({"daskmds": sealed(facts)})
    pyarrow.parquet.write_table(table, out, compression="zstd", column_encoding=steps, **options)
    return out.getvalue().to_pybytes()


def decode(data: bytes | None) -> tuple[pa.Table, Facts] | None:
    """None if it is missing or damaged."""
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(data or b""), page_checksum_verification=True)
        facts = unsealed(file.metadata.metadata[b"daskmds"])
        return None if facts is None else (file.read(use_threads=False), facts)
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException):
        return None


def cached(store: Objects | None, name: str) -> tuple[pa.Table, Facts] | None:
    """Work that an earlier run kept. It can be done again, so damage is no error."""
    return decode(store.get(cache_key(name))) if store else None


def cache_key(name: str) -> str:
    return f"work/{name}.parquet"
