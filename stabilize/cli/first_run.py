"""The first run after an install: saying why it is slow, and sharing the compiling with a second core."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from numba.core.event import Event, Listener, install_listener

from stabilize.cli.console import say
from stabilize.core.homography import jacobian
from stabilize.core.threads import CORES

MESSAGE = "compiling for this machine, once; `python -m stabilize.warm_up` does so ahead of time"


@contextmanager
def compiling_announced() -> Iterator[None]:
    """Watch for the sign that nothing is compiled yet: that the first kernel of measuring is not."""
    with ExitStack() as stack, install_listener("numba:compile", _FirstKernel(stack)):
        yield


class _FirstKernel(Listener):
    def __init__(self, stack: ExitStack) -> None:
        self._stack, self._seen = stack, False

    def on_start(self, event: Event) -> None:
        if self._seen or event.data["dispatcher"] is not jacobian:
            return
        self._seen = True
        say(MESSAGE)
        if CORES > 1:  # Numba compiles one kernel at a time in a process. We find the other's in the cache.
            from stabilize import warm_up

            command, none = [sys.executable, "-P", "-m", warm_up.__name__, warm_up.LATE_ONLY], subprocess.DEVNULL
            with suppress(OSError):
                helper = self._stack.enter_context(subprocess.Popen(command, stdin=none, stdout=none, stderr=none))
                self._stack.callback(helper.kill)

    def on_end(self, event: Event) -> None:
        pass
