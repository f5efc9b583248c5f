"""Set-up steps that show progress, run once, and survive being interrupted."""

import fcntl
import hashlib
import os
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STATE = ROOT / ".run"
_LINES_OF_A_FAILURE = 25
_NOT_PROGRESS = ("warning", "uninstall", "existing installation", "already satisfied")


class SetupError(Exception):
    """Something could not be installed. The message says what, and what to do."""


def say(message: str) -> None:
    """Report on stderr: stdout belongs to the command that follows."""
    print(f"run: {message}", file=sys.stderr, flush=True)


def fingerprint(files: Iterable[Path], *facts: str) -> str:
    """A digest that changes when a file's name or content does, or a fact."""
    digest = hashlib.sha256(repr(facts).encode())
    for file in sorted(files):
        digest.update(os.fsencode(file.relative_to(ROOT)) + b"\0" + file.read_bytes())
    return digest.hexdigest()


class Stamp:
    """A note, kept in a file, of what a step was last done for."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def read(self) -> str:
        """The note, or an empty string."""
        return self._path.read_text("utf-8") if self._path.is_file() else ""

    def write(self, text: str) -> None:
        """Replace the note."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.write_text(text, "utf-8")

    def clear(self) -> None:
        """Forget the note."""
        self._path.unlink(missing_ok=True)


@contextmanager
def setup_lock() -> Iterator[None]:
    """Let one ``./run`` at a time set up this checkout."""
    STATE.mkdir(exist_ok=True)
    with (STATE / "lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            say("waiting for another ./run to finish setting up")
            fcntl.flock(file, fcntl.LOCK_EX)
        # An installer that outlives a killed ./run must keep the next one waiting.
        os.set_inheritable(file.fileno(), True)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)


def run_step(
    title: str,
    command: Sequence[str | Path],
    log: Path,
    variables: Mapping[str, str],
    folder: Path = ROOT,
) -> bool:
    """Run a command with its output in ``log``, of which a failure shows the end."""
    import subprocess  # most runs have no step to do, and start sooner without it

    say(title)
    log.parent.mkdir(parents=True, exist_ok=True)
    started = time.monotonic()
    with log.open("wb") as output:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            close_fds=False,
        )
    try:
        while True:
            try:
                process.wait(1 if sys.stderr.isatty() else 15)
                break
            except subprocess.TimeoutExpired:
                _show_progress(time.monotonic() - started, log)
    finally:
        process.terminate()
        process.wait()
        if sys.stderr.isatty():
            print("\r\033[K", end="", file=sys.stderr)
    if process.returncode < 0:
        raise SetupError(f"{title}: ended by signal {-process.returncode}. Run it again.")
    if process.returncode:
        print(*_lines(log)[-_LINES_OF_A_FAILURE:], sep="\n", file=sys.stderr)
    else:
        say(f"  done in {time.monotonic() - started:.0f} s")
    return process.returncode == 0


def _lines(log: Path) -> list[str]:
    return [line for line in log.read_text("utf-8", "replace").splitlines() if line.strip()]


def _show_progress(elapsed: float, log: Path) -> None:
    news = [line for line in _lines(log) if not any(w in line.lower() for w in _NOT_PROGRESS)]
    latest = "".join(news[-1:]).strip()
    line = f"run:   {elapsed:.0f} s: {latest}"[:78]
    print(f"\r\033[K{line}" if sys.stderr.isatty() else f"{line}\n", end="", file=sys.stderr)
    sys.stderr.flush()
