"""A library on disk: its SQLite catalogue, and reading, writing, upgrading and repairing it."""
