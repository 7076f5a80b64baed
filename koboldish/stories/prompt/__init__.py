"""From a story to the text that the model reads. Pure functions: no storage, no engine."""
