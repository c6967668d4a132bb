"""The search folder: its Parquet schema, its one writer and its readers. None imports torch."""
