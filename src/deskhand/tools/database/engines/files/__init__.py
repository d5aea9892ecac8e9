"""Data files, as the tables of one DuckDB source."""
