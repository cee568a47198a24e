"""The history, in immutable Parquet files. The only package that imports pyarrow."""

from tracker.store.store import Store

__all__ = ["Store"]
