"""Routes that change what the program serves, or show the machine's files."""

from koboldish.api.admin import configs, loading, picking, slots
from koboldish.api.admin.slots import install

__all__ = ["install", "routes"]

routes = [*loading.routes, *picking.routes, *configs.routes, *slots.routes]
