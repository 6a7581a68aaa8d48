"""Programs from conda-forge, installed once into the user's cache folder."""

import asyncio
import fcntl
import hashlib
import os
import shutil
from pathlib import Path

from berth.model.meta import InputError

KUBERNETES_VERSION = "1.34.3"
_CONTROL_PLANE = (f"kubernetes-server=={KUBERNETES_VERSION}", "etcd", "kubernetes-client 1.34.*")


def control_plane_program(name: str) -> Path:
    """Find etcd, kubectl or a Kubernetes server, installing them all on first use."""
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if not assets:
        return install(*_CONTROL_PLANE) / name
    program = Path(assets, name).absolute()
    if not os.access(program, os.X_OK):
        raise InputError(
            f"KUBEBUILDER_ASSETS names {assets}, which holds no executable {name}. "
            "Add it, or unset the variable to have Berth download the control plane."
        )
    return program


def install(*packages: str) -> Path:
    """Return the folder that holds the programs of these conda-forge packages."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "berth").absolute()
    prefix = cache / hashlib.sha256("\n".join(packages).encode()).hexdigest()[:16]
    complete = prefix / ".complete"
    if complete.exists():
        return prefix / "bin"
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with prefix.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                # A conda prefix cannot be renamed into place, so a file marks it complete.
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_download(packages, prefix))
                complete.touch()
    except OSError as error:
        raise InputError(
            f"Cannot write to {cache}: {error.strerror}. Set XDG_CACHE_HOME to a writable folder."
        ) from error
    return prefix / "bin"


async def _download(packages: tuple[str, ...], prefix: Path) -> None:
    try:
        import rattler
    except ImportError as error:
        raise InputError(
            "The sandbox needs an optional dependency. Run: pip install 'berth-scheduler[sandbox]'"
        ) from error
    try:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise InputError(
            f"Cannot install {', '.join(packages)} from conda-forge: {str(error).strip()}\n"
            "Check the network, or set KUBEBUILDER_ASSETS to a folder that holds etcd, "
            "kube-apiserver and kubectl."
        ) from error
