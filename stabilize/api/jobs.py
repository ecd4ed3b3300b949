"""Running many jobs, here or on a cluster, and going on past those that fail. `run` and `dgp` use it."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from functools import partial
from threading import Event, Lock

from stabilize.api.cluster import run_on_cluster
from stabilize.core.progress import Progress, silent
from stabilize.errors import StabilizeError
from stabilize.options import check_range

MAX_WORKERS = 256


@dataclass(frozen=True)
class Outcome[J, R]:
    """How a job ended: with a result, or with one line that says why not."""

    job: J
    result: R | None = None
    error: str | None = None


def run_jobs[J, R](
    work: Callable[[J, Progress], R],
    jobs: Sequence[J],
    *,
    workers: int = 1,
    scheduler: str | None = None,
    progress: Progress = silent,
) -> Iterator[Outcome[J, R]]:
    """Yield the outcome of `work(job, progress)` for each job, as each one ends.

    With a Dask `scheduler`, `work` and the jobs must pickle, their paths must be absolute, and `work` must bear
    being run again, which happens when a worker dies.
    """
    check_range("jobs", workers, 1, MAX_WORKERS)
    if scheduler is None:
        outcomes = _run_here(work, jobs, workers, progress)
    else:
        outcomes = run_on_cluster(partial(attempt, work), jobs, scheduler, lambda job, why: Outcome(job, error=why))
    progress("clips", 0, len(jobs))
    for done, outcome in enumerate(outcomes, 1):
        progress("clips", done, len(jobs))
        yield outcome


def attempt[J, R](work: Callable[[J, Progress], R], job: J, progress: Progress = silent) -> Outcome[J, R]:
    """Do one job. Not even a fault of ours may cost the user the rest of the batch."""
    try:
        return Outcome(job, result=work(job, progress))
    except StabilizeError as error:
        return Outcome(job, error=str(error))
    except Exception as error:
        return Outcome(job, error=f"unexpected {error!r}")


def _run_here[J, R](
    work: Callable[[J, Progress], R], jobs: Sequence[J], workers: int, progress: Progress
) -> Iterator[Outcome[J, R]]:
    """Run the jobs in threads. Each of their tasks shows as one bar, summed over the jobs under way."""
    stopped, lock = Event(), Lock()
    counts: dict[str, dict[int, tuple[int, int | None]]] = {}

    def start(index: int) -> Outcome[J, R]:
        def report(task: str, done: int, total: int | None) -> None:
            if stopped.is_set():
                raise CancelledError  # The job unwinds, and removes what it had half written.
            with lock:
                running = counts.setdefault(task, {})
                running[index] = done, total
                progress(task, sum(d for d, _ in running.values()), sum(t or d for d, t in running.values()))

        outcome = attempt(work, jobs[index], report)
        with lock:
            for running in counts.values():
                running.pop(index, None)
        return outcome

    pool = ThreadPoolExecutor(workers)
    try:
        for future in as_completed([pool.submit(start, index) for index in range(len(jobs))]):
            yield future.result()
    finally:
        stopped.set()
        pool.shutdown(cancel_futures=True)
