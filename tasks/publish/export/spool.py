"""A query's rows as Arrow batches, by way of a file. Python objects would take thrice the time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import sqlalchemy as sa
from pyarrow import csv, ipc

from ....config.progress import Progress
from ....schemas import bulk

_PAGE_BYTES = 2**23
_ARROW_TYPES = {
    "integer": pa.int32(),
    "bigint": pa.int64(),
    "double precision": pa.float64(),
    "boolean": pa.bool_(),
    "date": pa.date32(),
}


def schema_of(types: dict[str, str]) -> pa.Schema:
    """From PostgreSQL's types, by column."""
    return pa.schema([(name, _ARROW_TYPES.get(kind, pa.string())) for name, kind in types.items()])


class _Pager:
    """Takes the rows of a COPY one by one, and hands them on a page at a time."""

    def __init__(self, schema: pa.Schema, take: Callable[[pa.Table], None]) -> None:
        self._names, self._take, self._page = schema.names, take, bytearray()
        self._parsing = csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False)
        self._converting = csv.ConvertOptions(
            column_types=schema,
            true_values=["t"],
            false_values=["f"],
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )

    def write(self, row: bytes) -> None:
        self._page += row
        if len(self._page) > _PAGE_BYTES:
            self.flush()

    def flush(self) -> None:
        page, self._page = pa.py_buffer(self._page), bytearray()
        if page.size:
            whole = csv.ReadOptions(
                use_threads=False, block_size=page.size + 1, column_names=self._names
            )
            self._take(csv.read_csv(page, whole, self._parsing, self._converting))


@contextmanager
def spooled(
    connection: sa.Connection,
    query: sa.Select[*tuple[Any, ...]],
    schema: pa.Schema,
    path: Path,
    progress: Progress,
) -> Iterator[Iterator[pa.RecordBatch]]:
    """`progress` advances by half a row when one is fetched, and by half when it has been used."""
    compiled = query.compile(connection, compile_kwargs={"render_postcompile": True})
    cursor: Any = connection.connection.cursor()
    copy = cursor.mogrify(
        f"COPY ({compiled}) TO STDOUT (FORMAT csv, ENCODING utf8)", compiled.params
    )

    def take(page: pa.Table) -> None:
        writer.write_table(page)
        progress.advance(len(page) / 2)

    def batches(reader: ipc.RecordBatchStreamReader) -> Iterator[pa.RecordBatch]:
        for batch in reader:
            yield batch
            progress.advance(len(batch) / 2)

    with ipc.new_stream(path, schema) as writer:
        bulk.copy(connection, copy, pager := _Pager(schema, take))
        pager.flush()
    with pa.OSFile(str(path)) as file:
        yield batches(ipc.open_stream(file))
