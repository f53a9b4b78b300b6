"""The database: tables, queries and migrations. Query modules are functions over a `Tx`."""
