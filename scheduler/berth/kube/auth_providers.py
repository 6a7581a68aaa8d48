"""A kubeconfig's auth-provider, used without ever being renewed.

A refresh token may be good for one use, after which its successor must be saved in the kubeconfig.
Berth never writes that file, so renewing would break the user's login.
"""

import base64
import json
import time
from typing import Any

import msgspec

from berth.kube.kubeconfig import KubeContext
from berth.model.meta import InputError

_OTHER_LOGINS = ("token", "tokenFile", "exec")


class _Provider(msgspec.Struct):
    name: str
    config: dict[str, Any] | None = None


def without_auth_provider(context: KubeContext) -> dict[str, Any]:
    """The context's user, with the token that its provider has stored in the provider's place."""
    user = dict(context.user)
    section = user.pop("auth-provider", None)
    if section is None or any(login in user for login in _OTHER_LOGINS):
        return user
    where = f"the context {context.name!r}"
    try:
        provider = msgspec.convert(section, _Provider)
    except msgspec.ValidationError as error:
        raise InputError(f"The auth-provider of {where} is malformed: {error}.") from error
    if provider.name != "oidc":
        raise InputError(
            f"The auth-provider {provider.name!r} of {where} is supported by neither Berth nor "
            "kubectl. Log in with a credential plugin, such as gke-gcloud-auth-plugin or kubelogin."
        )
    token = str((provider.config or {}).get("id-token") or "")
    if not token or _has_expired(token):
        raise InputError(
            f"The OIDC token of {where} is missing or has expired. "
            "Run kubectl once to renew it, for example `kubectl version`, and try again."
        )
    return user | {"token": token}


def _has_expired(token: str) -> bool:
    try:
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return bool(claims["exp"] <= time.time())
    except (LookupError, TypeError, ValueError, RecursionError):
        return False  # The API server will judge it.
