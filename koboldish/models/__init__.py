"""Finding, downloading and importing model files."""
