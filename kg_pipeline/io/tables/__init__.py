"""Readers of delimited text, JSON, workbooks, Parquet and data frames, for any `ColumnSchema`."""
