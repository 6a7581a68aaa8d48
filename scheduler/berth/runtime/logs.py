"""Log lines for people or for machines. Whatever a message holds, it stays on one line."""

import asyncio
import json
import logging
import re
import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any

from cachetools import TTLCache

from berth.model.meta import InputError

log = logging.getLogger(__name__)

_REPEAT_SECONDS = 60
_FIELDS = ("pod", "node")
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def configure(level: str, as_json: bool) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Json() if as_json else _Text())
    handler.addFilter(_OncePerTopic())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    # No format uses these, and a line is logged for every pod.
    logging.logThreads = logging.logProcesses = logging.logMultiprocessing = False
    logging.captureWarnings(True)
    logging.getLogger("berth").setLevel(level.upper())
    # Kopf logs each retry of a fault that Berth's own informers already report.
    logging.getLogger("kopf").setLevel(logging.INFO if level == "debug" else logging.CRITICAL)


@contextmanager
def logging_fatal_errors() -> Iterator[None]:
    """Exit with the usual status, but give the cause as a log record and not as bare text."""
    try:
        yield
    except InputError as error:
        log.error("%s", error)
        sys.exit(2)
    except BaseException as error:
        if isinstance(error, SystemExit) and isinstance(error.code, int | None):
            raise
        log.exception("Exiting on an unexpected error: %r", error)
        sys.exit(1)


def log_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """uvloop's TLS may write to a connection that has just broken. Its request reports that."""
    if "transport" in context and "the handler is closed" in str(context.get("exception")):
        log.debug("A connection was lost: %s", context["message"])
    else:
        loop.default_exception_handler(context)


class _OncePerTopic(logging.Filter):
    """Of the records that share a `topic`, lets one a minute through."""

    def __init__(self) -> None:
        super().__init__()
        self._recent: TTLCache[Hashable, bool] = TTLCache(4096, _REPEAT_SECONDS)
        self._lock = threading.Lock()

    def filter(self, record: logging.LogRecord) -> bool:
        topic = getattr(record, "topic", None)
        if topic is None:
            return True
        with self._lock:
            if topic in self._recent:
                return False
            self._recent[topic] = True
        return True


class _Text(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        lines = [f"{_time(record)} {record.levelname:<7} {record.getMessage()}"]
        if record.exc_info:
            lines += (f"    {line}" for line in self.formatException(record.exc_info).split("\n"))
        return "\n".join(_CONTROL_CHARACTERS.sub(_escape, line) for line in lines)


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": _time(record),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        entry |= {field: getattr(record, field) for field in _FIELDS if hasattr(record, field)}
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        # Unlike msgspec, json can write the surrogates of a file name that is not UTF-8.
        return json.dumps(entry, separators=(",", ":"))


def _time(record: logging.LogRecord) -> str:
    moment = datetime.fromtimestamp(record.created, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _escape(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode()
