"""What became of a ResourceClaim, as the API shows it."""

from tests.support.devices import devices_of
from tests.support.waiting import wait_for


def stored_claim(api, name):
    return api.get("ResourceClaim", name)


def held(api, name):
    return devices_of(stored_claim(api, name))


def consumers(api, name):
    status = stored_claim(api, name).get("status", {})
    return sorted(each["name"] for each in status.get("reservedFor", ()))


def wait_until_cleared(api, name):
    wait_for(lambda: not stored_claim(api, name).get("status"), f"{name} to give up its devices")
