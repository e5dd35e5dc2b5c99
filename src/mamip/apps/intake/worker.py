"""Runs long work in a process of its own, so that the server goes on answering its readers at once."""

import signal
import threading
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NamedTuple, TypeVar

from mamip.plumbing import progress
from mamip.plumbing.errors import Refusal, one_line

T = TypeVar("T")


class WorkerStopped(Refusal):
    """The process has died, or was stopped, in the middle of its work."""


class _End(NamedTuple):
    problem: str = ""


class Worker:
    """Its process is started when it is first needed. It stays, with all that it has loaded, until the server ends."""

    def __init__(self) -> None:
        self._running: tuple[Any, Any] | None = None
        self._in_use, self._starting = threading.Lock(), threading.Lock()
        self._is_closed = False

    def stream(self, function: Callable[..., Iterator[T] | None], *arguments: Any) -> Generator[T, None, None]:
        """Call a module's function in the process, and give what it yields as it comes. One call runs at a time."""
        with self._in_use:
            has_ended = False
            try:
                pipe = self._started()
                pipe.send((function, arguments))
                while not isinstance(message := pipe.recv(), _End):
                    yield message
                has_ended = True
            except (EOFError, OSError):
                raise WorkerStopped("mamip was stopped while it worked on this, perhaps for lack of memory.") from None
            finally:
                if not has_ended:
                    self.interrupt()
        if message.problem:
            raise Refusal(message.problem)

    def call(self, function: Callable[..., None], *arguments: Any) -> None:
        for _ in self.stream(function, *arguments):
            pass

    def interrupt(self) -> None:
        """End the process at once. Result folders are written so that a kill does them no harm."""
        with self._starting:
            if self._running:
                process, self._running = self._running[0], None
                process.terminate()
                process.join()

    def close(self) -> None:
        self._is_closed = True
        self.interrupt()

    def _started(self) -> Any:
        from loky.backend import get_context  # unlike the standard library's, it does not rerun the caller's script

        with self._starting:
            if self._is_closed:
                raise EOFError
            if not self._running or not self._running[0].is_alive():
                near, far = Pipe()
                process = get_context("loky").Process(target=_serve, args=(far,), daemon=True)
                process.start()
                far.close()
                self._running = process, near
            return self._running[1]


def _serve(pipe: Connection) -> None:
    """Carry out calls until the pipe closes, as it does when the server is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the server, which then ends this process
    progress.errors.quiet = True  # the terminal is a log, and remarks may name files
    with suppress(EOFError, OSError):
        while True:
            function, arguments = pipe.recv()
            try:
                for message in function(*arguments) or ():
                    pipe.send(message)
            except Exception as error:
                pipe.send(_End(problem_in(error)))
            else:
                pipe.send(_End())


def problem_in(error: Exception) -> str:
    if isinstance(error, Refusal):
        return one_line(error)
    if isinstance(error, MemoryError):
        return "there is not enough memory for it. Close other programs, and try again."
    if isinstance(error, OSError):
        return f"{error.strerror or error}. Check the disk and the folder, and try again."
    return f"a fault in mamip: {type(error).__name__}: {one_line(error)}"
