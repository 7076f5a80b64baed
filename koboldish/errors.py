"""Failures that are the user's to fix. Each message names the cause and the next step."""


class KoboldishError(Exception):
    """Shown as one line, without a traceback."""


class InvalidInputError(KoboldishError):
    """A request or a file holds something that cannot be used."""


class BusyError(KoboldishError):
    """The same request may succeed later."""


class DownloadError(KoboldishError):
    """The hub, or the way to it, failed."""
