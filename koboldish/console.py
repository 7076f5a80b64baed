"""Windows' console: closing its window ends a process as soon as that has heard of it."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CLOSE, _LOGOFF, _SHUTDOWN = 2, 5, 6  # from wincon.h
_handlers: list[object] = []  # Windows calls them by address


def allow_full_wakeup_socket() -> None:
    """Streamed tokens can fill the socket that wakes the event loop. A signal would then print a
    traceback, though its handler runs all the same.
    """
    signal.set_wakeup_fd(signal.set_wakeup_fd(-1), warn_on_full_buffer=False)


@contextmanager
def finishing_before_close(stop: Callable[[], object]) -> Iterator[None]:
    """On a close, calls `stop` from another thread and holds on until the block has ended.

    Windows waits for about five seconds.
    """
    finished = threading.Event()
    if sys.platform == "win32":
        import ctypes

        def hold_on(event: int) -> bool:
            if event in (_CLOSE, _LOGOFF, _SHUTDOWN) and not finished.is_set():
                stop()
                return finished.wait()
            return False

        _handlers.append(handler := ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)(hold_on))
        ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
    try:
        yield
    finally:
        finished.set()
