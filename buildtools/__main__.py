import sys

from buildtools.commands import BuildError
from buildtools.shim import build_shim

try:
    build_shim(strict=True)
except BuildError as error:
    sys.exit(str(error))
