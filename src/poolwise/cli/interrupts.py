"""Ending at once on Ctrl-C, whatever the main thread is doing.

Python hears a signal only between its own instructions, which is seconds late inside LLVM, and a
KeyboardInterrupt that lands in an import or a callback is lost or printed. So a thread listens.
"""

import contextlib
import os
import signal
import socket
import threading

from poolwise.runtime.files import STANDARD_ERROR, discard_unfinished

_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")
_ERASE_LINE = b"\r\x1b[K"  # where a progress bar may be


def end_on_signals() -> None:
    """From now on a signal removes any half-written file, and exits with 128 plus its number."""
    listener, bell = socket.socketpair()
    bell.setblocking(False)
    signal.set_wakeup_fd(bell.detach())
    for number in (getattr(signal, name) for name in _SIGNALS if hasattr(signal, name)):
        if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, lambda *_: _wait_for_the_end())
    threading.Thread(target=_listen, args=(listener,), daemon=True).start()


def _wait_for_the_end() -> None:
    """Keep the main thread from starting or finishing anything more."""
    threading.Event().wait()


def _listen(listener: socket.socket) -> None:
    (number,) = listener.recv(1)
    discard_unfinished()
    if os.isatty(STANDARD_ERROR):
        with contextlib.suppress(OSError):
            os.write(STANDARD_ERROR, _ERASE_LINE + b"Interrupted.\n")
    os._exit(128 + number)
