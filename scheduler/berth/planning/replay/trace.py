"""A trace of jobs, read from CSV as spreadsheets save it."""

import csv
import io
import json
import math
import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import BinaryIO, NamedTuple

from berth.model.meta import InputError

MAX_BYTES = 64 * 2**20
MAX_JOBS = 200_000
GPUS_PER_NODE = 8

_REQUIRED = ("job", "team", "submit_s", "duration_s", "gpus")
_LIMIT = "limit_s"
_MOST = {"submit_s": 2**33, "duration_s": 2**31 - 1, _LIMIT: 2**31 - 1, "gpus": 80_000}
_MOST_CHARACTERS = 253
_DELIMITERS = ",;\t"
_NUMBER = re.compile(r"\+?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?")
_COMMA_DECIMAL = re.compile(r"[0-9]+,([0-9]{1,2}|[0-9]{4,})")
"""With three digits after it, a comma could as well separate thousands."""
_POINT_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}\.[0-9]{3}")
"""So could a point, in the countries whose spreadsheets write semicolons."""


class TraceJob(NamedTuple):
    name: str
    team: str
    submit: float
    duration: float
    gpus: int
    limit: int | None = None

    @property
    def pods(self) -> int:
        return max(-(-self.gpus // GPUS_PER_NODE), 1)

    @property
    def gpus_taken(self) -> int:
        """A gang takes whole nodes."""
        return self.pods * min(self.gpus, GPUS_PER_NODE)


def read_trace(stream: BinaryIO, source: str) -> list[TraceJob]:
    """The jobs in order of submission."""
    jobs: dict[str, tuple[int, TraceJob]] = {}
    for row in _rows(_text(stream, source), source):
        job = row.job()
        if job.name in jobs:
            raise row.error("job", f"{job.name!r} is also on line {jobs[job.name][0]}")
        if len(jobs) == MAX_JOBS:
            raise InputError(f"{source} has more jobs than the limit of {MAX_JOBS:,}.")
        jobs[job.name] = row.line, job
    if not jobs:
        raise InputError(f"{source} has no jobs.")
    return sorted((job for _, job in jobs.values()), key=lambda job: job.submit)


class _Row(NamedTuple):
    source: str
    line: int
    columns: dict[str, int]
    cells: list[str]
    delimiter: str

    def job(self) -> TraceJob:
        name, team = self._name("job"), self._name("team")
        submit, duration, gpus = map(self._number, _REQUIRED[2:])
        if gpus != int(gpus):
            raise self.error("gpus", f"{self._cell('gpus')!r} is not a whole number")
        limit = math.ceil(self._number(_LIMIT)) if self._cell(_LIMIT) else None
        if limit == 0:
            raise self.error(_LIMIT, "a limit must be above 0. For none, leave the cell empty")
        return TraceJob(name, team, submit, duration, int(gpus), limit)

    def error(self, column: str, problem: str) -> InputError:
        place = f"line {self.line}, column {self.columns[column] + 1} ({column})"
        return InputError(f"{self.source}, {place}: {problem}.")

    def _cell(self, column: str) -> str:
        at = self.columns.get(column, len(self.cells))
        return self.cells[at].strip() if at < len(self.cells) else ""

    def _name(self, column: str) -> str:
        if not (text := self._cell(column)):
            raise self.error(column, "it is empty")
        if len(text) > _MOST_CHARACTERS:
            raise self.error(column, f"it is longer than {_MOST_CHARACTERS} characters")
        return text

    def _number(self, column: str) -> float:
        if not (text := self._cell(column)):
            raise self.error(column, "it is empty")
        plain = text.replace(",", ".") if _COMMA_DECIMAL.fullmatch(text) else text
        is_ambiguous = self.delimiter == ";" and _POINT_THOUSANDS.fullmatch(text)
        if is_ambiguous or not _NUMBER.fullmatch(plain):
            problem = "is not a number from 0 up, written without units or thousands separators"
            raise self.error(column, f"{text[:40]!r} {problem}")
        if (number := float(plain)) > _MOST[column]:
            raise self.error(column, f"{text[:40]} is above the limit of {_MOST[column]:,}")
        return int(number) if number.is_integer() else number


def _text(stream: BinaryIO, source: str) -> str:
    if len(data := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
        raise InputError(f"{source} is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}, line {line}: not UTF-8. Save it as CSV UTF-8.") from error


def _rows(text: str, source: str) -> Iterator[_Row]:
    """Rows with nothing in them are left out, as is the line by which Excel names its separator."""
    header = re.search(r"^(?!sep=).*\w.*", text.replace("\r", "\n"), re.MULTILINE)
    delimiter = max(_DELIMITERS, key=(header[0] if header else "").count)
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    columns: dict[str, int] = {}
    width, line = 0, 1
    try:
        for cells in reader:
            if not any(map(str.strip, cells)) or (not columns and cells[0].startswith("sep=")):
                pass
            elif not columns:
                columns, width = _columns(cells, f"{source}, line {line}"), len(cells)
            elif any(map(str.strip, cells[width:])):
                problem = f"the header has only {width}. Quote a cell that contains {delimiter!r}"
                raise InputError(f"{source}, line {line}, column {width + 1}: {problem}.")
            else:
                yield _Row(source, line, columns, cells, delimiter)
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{source}, line {line}: {error}. Check its quotation marks.") from error


def _columns(header: list[str], place: str) -> dict[str, int]:
    names, known = [cell.strip().lower() for cell in header], (*_REQUIRED, _LIMIT)
    if missing := [name for name in _REQUIRED if name not in names]:
        raise InputError(
            f"{place}: the header has no column {' or '.join(missing)}. "
            f"A trace has {', '.join(_REQUIRED)} and optionally {_LIMIT}."
        )
    if twice := [name for name in known if names.count(name) > 1]:
        raise InputError(f"{place}: the header has {twice[0]} twice.")
    # Other columns are ignored, and a mistyped limit would silently turn backfill off.
    if _LIMIT not in names and (near := get_close_matches(_LIMIT, {*names} - {*known}, 1, 0.8)):
        column = f"column {names.index(near[0]) + 1}"
        raise InputError(f"{place}, {column}: name {near[0]!r} {_LIMIT}, or remove it.")
    return {name: names.index(name) for name in known if name in names}
