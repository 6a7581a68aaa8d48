"""Where the page goes. It is checked before the replay, and replaced in one step after it."""

import errno
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from berth.cli.inputs import files_at
from berth.model.meta import InputError


def check_destination(path: Path, inputs: Iterable[str | Path]) -> None:
    """`inputs` are the files and folders that the command reads, with `-` for standard input."""
    if str(path) == "-":
        raise InputError("--report needs a file, since the answer goes to standard output.")
    with _draft_of(path) as (_, target):
        if not target.exists():
            return
        if not target.is_file():
            raise InputError(f"--report {path} is not a regular file. Name one, as in report.html.")
        if any(os.path.samestat(target.stat(), each) for each in _statuses(inputs)):
            raise InputError(f"--report {path} would overwrite an input. Choose another name.")
        if not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def write_page(path: Path, page: str) -> None:
    with _draft_of(path) as (draft, target):
        draft.write_text(page, encoding="utf-8")
        with suppress(FileNotFoundError):
            shutil.copymode(target, draft)
        draft.replace(target)


@contextmanager
def _draft_of(path: Path) -> Iterator[tuple[Path, Path]]:
    """A temporary path on the same file system, and the file that any link leads to."""
    try:
        target = Path(os.path.realpath(path))
        with TemporaryDirectory(prefix=".berth-", dir=target.parent) as folder:
            yield Path(folder, "report.html"), target
    except OSError as error:
        raise InputError(f"Cannot write the report {path}: {error.strerror}.") from error


def _statuses(inputs: Iterable[str | Path]) -> Iterator[os.stat_result]:
    for each in inputs:
        with suppress(OSError):  # Whatever reads it will say what is wrong.
            if each == "-":
                yield os.fstat(sys.stdin.fileno())
            else:
                yield from (file.stat() for file in files_at(Path(each)))
