"""From a configuration document to checked `Settings`."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from berth.config import schema
from berth.config.catalog import Catalog, Preset
from berth.config.extenders import with_extenders
from berth.config.profiles import merge_profile
from berth.config.strict import FieldError, decode, unknown
from berth.framework.settings import (
    ClientSettings,
    LeaderElectionSettings,
    ProfileSettings,
    Settings,
)
from berth.model.documents import read_documents
from berth.model.durations import parse_duration
from berth.model.meta import InputError

MAX_CONFIG_BYTES = 1 << 20
DEFAULT_SCHEDULER_NAME = "berth"
_RETRY_JITTER = 1.2
_HEADER = f"Start the file with 'apiVersion: {schema.API_VERSION}' and 'kind: {schema.KIND}'."


def read_config(path: str | Path) -> Any:
    """Return the one document of a configuration file."""
    documents = read_documents(path, MAX_CONFIG_BYTES)
    if len(documents) > 1:
        raise InputError(
            f"{path}, line {documents[1].line}: a second document starts here. "
            f"Keep only the {schema.KIND}."
        )
    content = documents[0].content if documents else None
    if not (isinstance(content, dict) and content.get("apiVersion") and content.get("kind")):
        raise InputError(f"{path} lacks apiVersion or kind. {_HEADER}")
    return content


def build_settings(
    document: Any, source: str, preset: Preset, catalog: Catalog, scheduler_name: str | None
) -> Settings:
    try:
        config = _decode(document)
        profiles = _profiles(config, preset, catalog, scheduler_name)
        return Settings(
            profiles=with_extenders(profiles, config.extenders),
            initial_backoff_seconds=config.pod_initial_backoff_seconds,
            max_backoff_seconds=config.pod_max_backoff_seconds,
            leader_election=_leader_election(config.leader_election, profiles[0].scheduler_name),
            client=_client(config.client_connection),
        )
    except FieldError as error:
        raise InputError(f"{source}: {error}") from error


def _decode(document: Any) -> schema.Configuration:
    if isinstance(document, dict):
        # First, because every other field of another kind of file is wrong too.
        for key, expected in (("kind", schema.KIND), ("apiVersion", schema.API_VERSION)):
            if document.get(key) not in (None, expected):
                raise FieldError(key, unknown("value", document[key], [expected]))
    config = decode(document, schema.Configuration, "")
    if config.pod_max_backoff_seconds < config.pod_initial_backoff_seconds:
        raise FieldError(
            "podMaxBackoffSeconds",
            f"{config.pod_max_backoff_seconds} is less than podInitialBackoffSeconds. Raise it",
        )
    return config


def _profiles(
    config: schema.Configuration, preset: Preset, catalog: Catalog, scheduler_name: str | None
) -> tuple[ProfileSettings, ...]:
    listed = config.profiles or (schema.ProfileSection(),)
    names = _profile_names(listed, scheduler_name)
    profiles = tuple(
        merge_profile(profile, names[i], preset, catalog, f"profiles[{i}]")
        for i, profile in enumerate(listed)
    )
    sorts = [(sort, p.args[sort.name]) for p in profiles for sort in p.plugins["queueSort"]]
    for i, sort in enumerate(sorts):
        if sort != sorts[0]:
            raise FieldError(
                f"profiles[{i}].plugins.queueSort",
                f"all profiles share one queue. Use {sorts[0][0].name} with the same arguments "
                "as in profiles[0]",
            )
    return profiles


def _profile_names(profiles: tuple[schema.ProfileSection, ...], flag: str | None) -> list[str]:
    """The flag renames the first profile, unless a profile already has that name."""
    names: list[str] = []
    for i, profile in enumerate(profiles):
        path = f"profiles[{i}].schedulerName"
        if profile.scheduler_name is None and len(profiles) > 1:
            raise FieldError(path, "each profile needs a name when there are several")
        if profile.scheduler_name in names:
            raise FieldError(path, f"two profiles are named {profile.scheduler_name!r}. Rename one")
        name = DEFAULT_SCHEDULER_NAME if profile.scheduler_name is None else profile.scheduler_name
        names.append(_checked_name(name, path))
    if flag is not None and flag not in names:
        names[0] = _checked_name(flag, "--scheduler-name")
    return names


def _checked_name(name: str, path: str) -> str:
    """The name goes into events, logs and metrics."""
    if not re.fullmatch(r"[A-Za-z0-9][\w./-]{0,252}", name, re.ASCII):
        raise FieldError(
            path, f"{name[:80]!r} is not a name. Use up to 253 letters, digits and - _ . /"
        )
    return name


def _leader_election(given: schema.LeaderElection, first_profile: str) -> LeaderElectionSettings:
    usual = LeaderElectionSettings()
    settings = LeaderElectionSettings(
        enabled=given.leader_elect,
        lease_name=given.resource_name or _as_object_name(first_profile),
        lease_namespace=given.resource_namespace or None,
        lease_seconds=_seconds(given.lease_duration, "leaseDuration") or usual.lease_seconds,
        renew_deadline_seconds=(
            _seconds(given.renew_deadline, "renewDeadline") or usual.renew_deadline_seconds
        ),
        retry_seconds=_seconds(given.retry_period, "retryPeriod") or usual.retry_seconds,
    )
    if settings.enabled:
        if (lock := given.resource_lock) not in ("", "leases"):
            raise FieldError("leaderElection.resourceLock", unknown("value", lock, ["leases"]))
        _check_timings(settings)
    return settings


def with_election(settings: Settings, enabled: bool) -> Settings:
    """Overrule leaderElect. Timings are not checked while it is off, so they are checked now."""
    election = replace(settings.leader_election, enabled=enabled)
    if enabled:
        try:
            _check_timings(election)
        except FieldError as error:
            raise InputError(f"Cannot use --leader-elect with this config: {error}") from error
    return replace(settings, leader_election=election)


def _check_timings(settings: LeaderElectionSettings) -> None:
    lease, renew = settings.lease_seconds, settings.renew_deadline_seconds
    if lease <= renew:
        raise FieldError(
            "leaderElection.leaseDuration",
            f"{lease:g}s must be longer than renewDeadline, which is {renew:g}s",
        )
    if renew <= _RETRY_JITTER * settings.retry_seconds:
        raise FieldError(
            "leaderElection.renewDeadline",
            f"{renew:g}s must be longer than {_RETRY_JITTER} times retryPeriod, "
            f"which is {settings.retry_seconds:g}s",
        )


def _seconds(text: str, field: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise FieldError(f"leaderElection.{field}", str(error)) from error
    if seconds < 0:
        raise FieldError(f"leaderElection.{field}", "must not be negative")
    return seconds


def _as_object_name(scheduler_name: str) -> str:
    """A scheduler's name may hold characters that a Lease's may not."""
    return re.sub(r"[_/]", "-", scheduler_name.lower()).rstrip(".-")


def _client(given: schema.ClientConnection) -> ClientSettings:
    return ClientSettings(
        kubeconfig=given.kubeconfig or None,
        qps=given.qps if given.qps > 0 else None,
        burst=given.burst or ClientSettings.burst,
    )
