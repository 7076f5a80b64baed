"""A model's life in the running program: chosen, fetched, tried, loaded and unloaded."""
