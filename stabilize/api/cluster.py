"""Running a batch's jobs on a Dask cluster whose machines share the storage."""

from collections.abc import Callable, Iterator, Sequence

from stabilize.errors import OptionError

CONNECT_TIMEOUT_S = 10


def run_on_cluster[J, R](
    work: Callable[[J], R], jobs: Sequence[J], address: str, failed: Callable[[J, str], R]
) -> Iterator[R]:
    """Yield each job's outcome as it ends. Dask gives the jobs of a worker that dies to another."""
    try:
        from distributed import Client, as_completed
    except ImportError as error:
        raise OptionError("--scheduler needs Dask: pip install 'stabilize[cluster]'") from error
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OptionError(f"no Dask scheduler answers at {address}") from error
    with client:
        futures = {client.submit(work, job, pure=False): job for job in jobs}
        for future in as_completed(futures, loop=client.loop):
            job = futures.pop(future)  # Once its future is dropped, Dask no longer repeats a job for a lost result.
            try:
                yield future.result()
            except Exception as error:  # It killed worker after worker, or the scheduler went away.
                yield failed(job, f"the cluster gave up on it ({type(error).__name__})")
