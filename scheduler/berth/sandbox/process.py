"""Child processes that cannot outlive their parent."""

import random
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from berth.model.meta import InputError

LOOPBACK = "127.0.0.1"
_START_SECONDS = 180

# The subshell waits for our end of a pipe to close, which even SIGKILL does, and then kills its
# own process group. PR_SET_PDEATHSIG would tie the child to one thread, and only on Linux.
_LEASH = 'exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@" </dev/null 3<&-'


class Process(AbstractContextManager["Process"]):
    """A running program whose output is appended to `log`."""

    def __init__(self, command: Sequence[str | Path], log: Path) -> None:
        self.name = Path(command[0]).name
        self.log = log
        with log.open("ab") as output:
            self._child = subprocess.Popen(
                ["/bin/sh", "-c", _LEASH, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self.pid = self._child.pid

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Kill the program. Safe to repeat."""
        with self._child:  # closes the pipe and waits
            self._child.kill()

    def wait_until(self, ready: Callable[[], object]) -> None:
        """Wait for the program to start, or fail with the end of its log."""
        deadline = time.monotonic() + _START_SECONDS
        while not ready():
            exited = self._child.poll() is not None
            if exited or time.monotonic() > deadline:
                self.stop()
                problem = "exited" if exited else f"was not ready after {_START_SECONDS} s"
                tail = "\n".join(self.log.read_text(errors="replace").splitlines()[-10:])
                raise InputError(f"The sandbox's {self.name} {problem}. Its log ends:\n{tail}")
            time.sleep(0.05)


def free_port() -> int:
    """Pick a port below the ephemeral range, where no client takes it during a restart."""
    for port in random.SystemRandom().sample(range(10_000, 32_768), 100):
        with socket.socket() as probe, suppress(OSError):
            probe.bind((LOOPBACK, port))
            return port
    raise InputError(f"The sandbox cannot listen on {LOOPBACK}. Check that loopback is up.")
