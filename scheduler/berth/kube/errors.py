"""The ways in which a call to the API server fails."""

import logging
from dataclasses import dataclass

import msgspec

from berth.framework.cluster_api import RequestError

_LONGEST_RETRY_AFTER = 30.0


@dataclass(frozen=True, slots=True)
class Call:
    """A request's RBAC verb and resource. It has no object name, so it can label a metric."""

    verb: str
    resource: str

    def __str__(self) -> str:
        return f"{self.verb} {self.resource}"


class ApiError(RequestError):
    def __init__(self, call: Call, detail: str, status: int = 0, retry_after: float = 0.0) -> None:
        super().__init__(f"Cannot {call}: {detail}")
        self.call = call
        self.detail = detail
        self.status = status
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        """The same request may succeed later."""
        return self.status in (0, 401, 429) or self.status >= 500

    def report(self, log: logging.Logger) -> None:
        """Log the failure under a topic, so that repeats of it can be left out."""
        # An outage fails every call, so log it once. Log other errors once for each call.
        topic = type(self) if self.status == 0 else (self.call, self.status)
        log.warning("%s", self, extra={"topic": topic})


class UnreachableError(ApiError):
    """No connection was made, so nothing was sent."""

    @property
    def outcome_unknown(self) -> bool:
        return False


class DeniedError(ApiError):
    """401 or 403."""


class NotFoundError(ApiError):
    """404."""


class ConflictError(ApiError):
    """409: the object exists already, or a precondition does not hold."""


class ExpiredError(ApiError):
    """410: the server no longer has the history that was asked for."""


class NotLeadingError(Exception):
    """A write was not sent, because the term of leadership that decided on it is over."""


class ApiStatus(msgspec.Struct):
    """The body of an error reply, or of an error event in a watch."""

    code: int = 0
    message: str = ""


_BY_STATUS: dict[int, type[ApiError]] = {
    401: DeniedError,
    403: DeniedError,
    404: NotFoundError,
    409: ConflictError,
    410: ExpiredError,
}


def error_from_reply(call: Call, code: int, body: bytes, retry_after: str) -> ApiError:
    try:
        status = msgspec.json.decode(body, type=ApiStatus)
    except (msgspec.DecodeError, UnicodeDecodeError):
        # A proxy or load balancer answered.
        status = ApiStatus(message=body[:200].decode(errors="replace").strip())
    status.code = code
    seconds = float(retry_after) if retry_after.isdecimal() else 0.0
    return error_from_status(call, status, min(seconds, _LONGEST_RETRY_AFTER))


def error_from_status(call: Call, status: ApiStatus, retry_after: float = 0.0) -> ApiError:
    detail = f"the API server returned {status.code}: {status.message}".rstrip(":. ") + "."
    if status.code == 401:
        detail += " Log in again, or renew the token or certificate in the kubeconfig."
    elif status.code == 403 and f"cannot {call.verb} resource" in status.message:
        detail += f" Grant this user the verb '{call.verb}' on '{call.resource}'."
    error_type = _BY_STATUS.get(status.code, ApiError)
    return error_type(call, detail, status.code, retry_after)
