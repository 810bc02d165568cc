"""Parquet files are the record; DuckDB reads them."""
