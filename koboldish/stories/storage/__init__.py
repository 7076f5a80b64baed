"""The library on disk, in SQLite. Everything here blocks; `Library` keeps it off the event loop."""
