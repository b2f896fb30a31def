"""Writes the samples that only pandas and pyarrow can make. Run it in this folder."""

import datetime
import uuid

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

frame = pd.DataFrame(
    {
        "user": ["ada", "bo"],
        "event": "e",
        "day": pd.period_range("2025-01-01", periods=2, freq="D"),
        "hour": pd.period_range("2025-01-01 23:00", periods=2, freq="h"),
        "week": pd.period_range("2025-01-01", periods=2, freq="W"),
        "month": pd.period_range("2024-12", periods=2, freq="M"),
        "quarter": pd.period_range("2024-12", periods=2, freq="Q"),
    }
)
frame.to_parquet("pandas.parquet", index=False)
frame.assign(age=pd.cut([15, 99], [0, 10, 20])).to_feather("pandas.feather")

table = pa.table(
    {
        "user": pa.array([uuid.UUID(int=1).bytes, uuid.UUID(int=2).bytes], pa.uuid()),
        "event": ["e", "e"],
        "ts": pd.to_datetime(["2025-01-02 03:00", "9999-12-31 00:00"]),
        "clock": [datetime.time(23, 30), None],
        "tags": [["a"], []],
    }
)
pq.write_table(
    table, "int96.parquet", use_deprecated_int96_timestamps=True, store_schema=False
)
with pa.ipc.new_stream("stream.arrows", table.schema) as stream:
    stream.write_table(table.slice(0, 1))
