"""Starting, awaiting and killing the cluster's processes."""

import contextlib
import itertools
import os
import socket
import subprocess
import time

import psutil

PATIENCE_SECONDS = 900

# Below the ports that the system hands to outgoing connections, which could take one at any time.
_PORTS = itertools.count(20_000 + os.getpid() % 100 * 100)


def free_port():
    for port in _PORTS:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise AssertionError


class Process:
    """A program with its output in `log`, and all that it starts."""

    def __init__(self, command, log, environment):
        self.log = log
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            self._popen = psutil.Popen(
                [str(part) for part in command],
                cwd=log.parent,
                env={name: str(value) for name, value in environment.items()},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )

    @property
    def output(self):
        return self.log.read_text(errors="replace")

    def wait_until(self, condition):
        """The first true answer. An `OSError` counts as not yet; this process must stay alive."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline and self._popen.poll() is None:
            with contextlib.suppress(OSError):
                if answer := condition():
                    return answer
            time.sleep(0.1)
        raise AssertionError(f"waited in vain for {self.log}:\n{self.output[-6000:]}")

    def finish(self, expect=0):
        code = self._popen.wait(PATIENCE_SECONDS)
        assert code == expect, f"{self.log}:\n{self.output[-6000:]}"
        return self.output

    def family(self):
        """It and its descendants, parents first."""
        return [self._popen, *self._popen.children(recursive=True)]

    def kill(self):
        """As if the machine had lost power."""
        if self._popen.poll() is None:
            for process in self.family():
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.kill()
            self._popen.wait()
