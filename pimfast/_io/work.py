"""A limit on the processor's time that some work may take, which its inner loops check."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_latest_s = ContextVar("latest_s", default=math.inf)


class TooMuchWork(Exception):
    """The work has reached its limit."""


@contextmanager
def limited_work(seconds: float) -> Iterator[None]:
    # The processor's time, so that a busy machine gets as far as an idle one.
    token = _latest_s.set(time.thread_time() + seconds)
    try:
        yield
    finally:
        _latest_s.reset(token)


def check_work() -> None:
    if time.thread_time() > _latest_s.get():
        raise TooMuchWork
