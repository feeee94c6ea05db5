"""Cleaning up when a batch system, `timeout` or a closed terminal ends the process."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class Terminated(KeyboardInterrupt):
    """Unwinds the stack as Ctrl-C does. Its argument is the signal."""


@contextmanager
def termination_as_interrupt() -> Iterator[list[signal.Signals]]:
    """Raise `Terminated` on the signals that would end the process at once, and yield those.

    Handlers that the program has set stay, and only the main thread can set any.
    """
    taken = []
    if threading.current_thread() is threading.main_thread():
        # Polars makes system calls restart after Ctrl-C, so that a wait for a program never ends.
        signal.siginterrupt(signal.SIGINT, True)
        ending = (signal.SIGTERM, signal.SIGHUP)
        taken = [number for number in ending if signal.getsignal(number) == signal.SIG_DFL]
    for number in taken:
        signal.signal(number, _raise_terminated)
    try:
        yield taken
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def cleanup_before_termination() -> Iterator[None]:
    """Let the block's clean-up run on such a signal, and then end as the signal asked."""
    taken: list[signal.Signals] = []
    try:
        with termination_as_interrupt() as taken:
            yield
    except Terminated as ending:
        if taken:
            signal.raise_signal(ending.args[0])
        raise


def _raise_terminated(number: int, frame: object) -> None:
    raise Terminated(number)
