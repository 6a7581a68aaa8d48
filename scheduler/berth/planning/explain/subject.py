"""The pod that is asked about, both as a manifest and as the engine reads it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import msgspec

from berth.framework.explaining import Fix, Spec
from berth.model.meta import InputError
from berth.model.pod import Pod
from berth.model.pod_object import PodObject, PodSpec, PodStatus
from berth.model.pod_parsing import parse_pod
from berth.model.wording import listed
from berth.planning.explain.answer import Action
from berth.planning.explain.patches import patch_between


@dataclass(frozen=True)
class Origin:
    """The manifest, not yet applied, that a pod would come from."""

    kind: str
    name: str
    spec: Spec
    """The pod's spec as it stands there, before the API server and controllers add to it."""
    path: str = "/spec"
    """Where it stands, as a JSON pointer."""


@dataclass(frozen=True)
class Subject:
    wire: PodObject
    spec: Spec
    """With the fields that `wire` leaves out, such as limits."""
    origin: Origin | None = None
    """None for a pod of the cluster."""
    complete: Callable[[Pod], Pod] = lambda pod: pod
    """Adds what it asks for through other objects, which only an engine knows."""

    @property
    def pod(self) -> Pod:
        return self.complete(parse_pod(self.wire))

    @property
    def unplaced(self) -> Pod:
        """The pod as the scheduler meets it: a bound one without its node and its progress."""
        if self.origin or not self.wire.spec.node_name:
            return self.pod
        spec = msgspec.structs.replace(self.wire.spec, node_name="")
        status = PodStatus(resource_claim_statuses=self.wire.status.resource_claim_statuses)
        return self.complete(parse_pod(PodObject(self.wire.metadata, spec, status)))

    def edited(self, changes: Sequence[Fix]) -> "Subject":
        try:
            spec = _edited(self.spec, changes)
            wire = PodObject(self.wire.metadata, msgspec.convert(spec, PodSpec), self.wire.status)
        except Exception as error:  # The edits are plugins' code.
            texts = listed([change.text for change in changes])
            raise InputError(f"A plugin's fix failed ({texts}): {error!r}") from error
        return replace(self, wire=wire, spec=spec)

    def action(self, changes: Sequence[Fix]) -> Action:
        """The patch that makes these edits, to the pod or to the manifest that it comes from."""
        meta = self.wire.metadata
        origin = self.origin or Origin("Pod", meta.name, self.spec)
        anew = self.origin is None and not all(change.in_place for change in changes)
        before = _edited(origin.spec, ())
        return Action(
            verb="recreate" if anew else "patch",
            kind=origin.kind,
            namespace=meta.namespace,
            name=origin.name,
            patch=list(patch_between(before, _edited(before, changes), origin.path)),
        )


def _edited(spec: Spec, changes: Sequence[Fix]) -> Spec:
    # Unlike deepcopy, this parts the values that YAML aliases share.
    copy: Spec = msgspec.json.decode(msgspec.json.encode(spec))
    for change in changes:
        if change.edit is not None:
            change.edit(copy)
    return copy
