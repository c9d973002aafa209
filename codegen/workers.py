"""Work on several threads, with the results and the errors that one thread would give."""

import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import SimpleQueue
from threading import Thread
from typing import TypeVar

_T = TypeVar("_T")
Job = Callable[[], _T]

_BRISK_SECONDS = 1e-4


@contextmanager
def _taking_turns_briskly() -> Iterator[None]:
    """A job needs the GIL between its native calls, and would wait 5 ms for it each time."""
    if (usual := sys.getswitchinterval()) < 2 * _BRISK_SECONDS:  # another compile has seen to it
        yield
        return
    try:
        sys.setswitchinterval(_BRISK_SECONDS)
        yield
    finally:
        sys.setswitchinterval(usual)


@_taking_turns_briskly()
def in_parallel(
    jobs: Iterable[Job[_T]], threads: int, report: Callable[[int, int], None] = lambda *_: None
) -> list[_T]:
    """Each job starts as soon as it is made. `report` hears how many are done, and of how many.

    After an error or Ctrl-C, the jobs that have started end by themselves, and no others start.
    `ThreadPoolExecutor` will not do: it refuses work once the main thread has ended.
    """
    waiting = SimpleQueue[tuple[Job[_T], Future[_T]] | None]()
    futures: list[Future[_T]] = []
    workers: list[Thread] = []

    def work() -> None:
        while entry := waiting.get():
            job, future = entry
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except BaseException as error:
                    future.set_exception(error)

    try:
        for job in jobs:
            futures.append(future := Future[_T]())
            waiting.put((job, future))
            if len(workers) < threads:
                with suppress(RuntimeError):  # the system allows no more threads
                    (worker := Thread(target=work, name="qnnc-compile", daemon=False)).start()
                    workers.append(worker)
        if not workers:
            waiting.put(None)
            work()
        results: list[_T] = []
        for future in futures:
            report(len(results), len(futures))
            results.append(future.result())
    finally:
        for _ in range(threads):
            waiting.put(None)
        for future in futures:
            future.cancel()
    for worker in workers:
        worker.join()
    return results
