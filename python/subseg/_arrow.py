"""Tables to and from the native module, as Arrow IPC streams."""

import io

import pyarrow as pa


def encode(table: pa.Table | pa.RecordBatch) -> bytes:
    """One copy of the table, which the native module reads in place."""
    stream = io.BytesIO()
    with pa.ipc.new_stream(stream, table.schema, options=pa.ipc.IpcWriteOptions(allow_64bit=True)) as writer:
        writer.write(table)
    return stream.getvalue()


def decode(stream: bytes) -> pa.RecordBatch:
    return pa.ipc.open_stream(stream).read_next_batch()
