"""The web client's routes, under /api/library. docs/library-api.md is their reference."""

from koboldish.api.library import documents, files, samplers, writing
from koboldish.api.library.state import install

__all__ = ["install", "routes"]

routes = [*files.routes, *samplers.routes, *writing.routes, *documents.routes]
