"""Child processes that log to files, and do not outlive their parent."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from schedpolicy.api.errors import UserError

LOOPBACK = "127.0.0.1"
MAX_STARTS_A_MINUTE = 10
_PR_SET_PDEATHSIG = 1
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
_given_ports: set[int] = set()


def free_port() -> int:
    while True:
        with socket.create_server((LOOPBACK, 0)) as probe:
            port: int = probe.getsockname()[1]
        if port not in _given_ports:
            _given_ports.add(port)
            return port


def environment(**more: str | Path) -> dict[str, str]:
    """Returns this process's environment, less whatever would lead a child to another cluster or through a proxy."""
    foreign = ("KUBE", "HELM_", "ETCD_", "PROMETHEUS_")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(foreign) and not k.lower().endswith("_proxy")}
    return kept | {name: str(value) for name, value in more.items()}


class Process:
    """A child that logs to a file. Start it from the main thread: on Linux it is killed when its thread ends."""

    def __init__(self, name: str, command: Sequence[str | Path], log: Path, port: int, env: dict[str, str]) -> None:
        self.name, self.log, self.port = name, log, port
        self.starts: list[float] = []
        self._command, self._env = command, env
        self.start()

    def start(self) -> None:
        self.expected = True  # to be running
        self.starts.append(time.monotonic())
        with self.log.open("ab") as output:
            self._child = subprocess.Popen(
                self._command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=self._env,
                start_new_session=True,  # Ctrl-C reaches only the parent, which stops its children in order
                preexec_fn=(lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)) if _prctl else None,
            )

    @property
    def pid(self) -> int:
        return self._child.pid

    @property
    def running(self) -> bool:
        return self._child.poll() is None

    def stop(self, seconds: float = 20) -> int:
        """Sends SIGTERM, and SIGKILL after this long. Returns the exit code."""
        self.expected = False
        self._child.terminate()
        with suppress(subprocess.TimeoutExpired):
            return self._child.wait(seconds)
        return self.kill()

    def kill(self) -> int:
        """Sends SIGKILL to it and to its own children. Returns the exit code."""
        self.expected = False
        if self._child.returncode is None:  # once it has been waited for, its id may be another's
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)
        return self._child.wait()


class Supervisor:
    """Owns the child processes: starts them, notices when one stops, and kills them all at the end."""

    def __init__(self, logs: Path) -> None:
        self.processes: list[Process] = []
        self._logs = logs

    def start(self, name: str, command: Sequence[str | Path], port: int = 0, **env: str | Path) -> Process:
        self.processes.append(Process(name, command, self._logs / f"{name}.log", port, environment(**env)))
        return self.processes[-1]

    def check(self) -> None:
        for process in self.processes:
            if process.expected and not process.running:
                tail = "\n".join(process.log.read_text(errors="replace").splitlines()[-5:])
                raise UserError(f"{process.name} has stopped. The end of {process.log}:\n{tail}")

    def revive(self) -> list[str]:
        """Starts again what has stopped, as a kubelet would, and returns the names. One that keeps failing raises."""
        stopped = [process for process in self.processes if process.expected and not process.running]
        for process in stopped:
            if sum(start > time.monotonic() - 60 for start in process.starts) >= MAX_STARTS_A_MINUTE:
                self.check()
            process.start()
        return [process.name for process in stopped]

    def wait(self, what: str, ready: Callable[[], object], seconds: float = 120) -> None:
        """Polls until `ready` is true. A UserError from it means not yet."""
        deadline, cause = time.monotonic() + seconds, ""
        while time.monotonic() < deadline:
            self.check()
            try:
                if ready():
                    return
            except UserError as error:
                cause = f" ({error})"
            time.sleep(0.1)
        raise UserError(f"{what} was not ready in {seconds:.0f} s{cause}; see the logs in {self._logs}")

    def stop(self) -> None:
        """Kills every process. No state is kept, so none needs a graceful end."""
        for process in reversed(self.processes):
            process.kill()
