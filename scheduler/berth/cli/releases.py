"""Finds Berth among manifests: the flags of its container, and the files that it would see."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from berth.model.documents import Document
from berth.model.meta import ApiObject, InputError, Wire
from berth.model.pod_object import Named
from berth.planning.explain.installs import ConfigMap
from berth.planning.manifests.reading import Manifest, blaming, decode, manifests_in

_NAME_LABEL = "app.kubernetes.io/name"


class _FolderMount(Named, frozen=True):
    mount_path: str = ""


class _BerthContainer(Wire, frozen=True):
    args: tuple[str, ...] = ()
    volume_mounts: tuple[_FolderMount, ...] = ()


class _MapVolume(Named, frozen=True):
    config_map: Named = Named()


class _BerthPodSpec(Wire, frozen=True):
    containers: tuple[_BerthContainer, ...] = ()
    volumes: tuple[_MapVolume, ...] = ()


class _BerthTemplate(Wire, frozen=True):
    spec: _BerthPodSpec = _BerthPodSpec()


class _DeploymentSpec(Wire, frozen=True):
    template: _BerthTemplate = _BerthTemplate()


class _Deployment(ApiObject, frozen=True):
    spec: _DeploymentSpec = _DeploymentSpec()


@dataclass(frozen=True)
class Release:
    name: str
    flags: tuple[str, ...]
    """Those after `run`."""
    folders: dict[PurePosixPath, dict[str, str]]
    """The files of each mounted ConfigMap. It has none if it is not among the manifests."""


def releases_in(documents: Iterable[Document]) -> list[Release]:
    manifests = list(manifests_in(documents))
    config_maps = {}
    for each in manifests:
        if each.kind == "ConfigMap":
            with blaming(each.place):
                item = decode(each.content, ConfigMap)
            config_maps[item.metadata.namespace, item.metadata.name] = item.data
    deployments = (each for each in manifests if each.kind == "Deployment")
    releases = [found for each in deployments if (found := _release(each, config_maps))]
    if not releases:
        raise InputError(
            "The files hold no Deployment of Berth. Give -f all that `helm template` prints, or "
            "give a KubeSchedulerConfiguration to --config."
        )
    return releases


def _release(
    manifest: Manifest, config_maps: dict[tuple[str, str], dict[str, str]]
) -> Release | None:
    with blaming(manifest.place):
        deployment = decode(manifest.content, _Deployment)
    meta, pod = deployment.metadata, deployment.spec.template.spec
    container = next((each for each in pod.containers if each.args[:1] == ("run",)), None)
    if container is None or meta.labels.get(_NAME_LABEL) != "berth":
        return None
    files = {v.name: config_maps.get((meta.namespace, v.config_map.name), {}) for v in pod.volumes}
    folders = {PurePosixPath(m.mount_path): files.get(m.name, {}) for m in container.volume_mounts}
    name = f"{meta.namespace}/{meta.name}".removeprefix("/")
    return Release(f"Deployment {name}", container.args[1:], folders)
