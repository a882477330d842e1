"""Working ahead of a consumer in threads, in a fixed order and in bounded memory."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from pyspark_tfrecords.resources import usable_threads

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 8


def _threads() -> int:
    return min(usable_threads(), _MOST_THREADS)


@contextmanager
def _pool() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(_threads(), "tfrecords")
    try:
        yield pool
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def map_ahead(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    with _pool() as pool:
        pending: deque[Future[R]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > _threads():
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def interleave(sources: Iterable[Callable[[], Iterator[T]]], width: int) -> Iterator[T]:
    """An item from each of `width` sources in turn. A source that ends gives way to the next."""
    with _pool() as pool:

        def ahead(items: Iterator[T]) -> tuple[Iterator[T], Future[T | None]]:
            return items, pool.submit(next, items, None)

        started = (ahead(source()) for source in sources)
        active = deque(itertools.islice(started, width))
        waiting = deque(itertools.islice(started, _threads()))
        while active:
            items, coming = active.popleft()
            if (item := coming.result()) is not None:
                active.append(ahead(items))
                yield item
            elif waiting:
                active.append(waiting.popleft())
                waiting.extend(itertools.islice(started, 1))
