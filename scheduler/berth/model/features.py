"""The features that a pod needs its node to declare, by k8s.io/component-helpers' rules."""

from berth.model.pod_object import PodSpec

RESTART_ALL = "RestartAllContainersOnContainerExits"
USER_NAMESPACE_ON_HOST_NETWORK = "UserNamespacesHostNetworkSupport"
BIND_MOUNT_OPTIONS = "VolumeBindMountOptions"

NEEDED_FOR = {
    RESTART_ALL: "the restart rule RestartAllContainers",
    USER_NAMESPACE_ON_HOST_NETWORK: "hostNetwork with hostUsers: false",
    BIND_MOUNT_OPTIONS: "bindMountOptions",
}
"""What in a pod's spec calls for each feature."""


def required_features(spec: PodSpec) -> tuple[str, ...]:
    containers = spec.containers + spec.init_containers
    rules = (rule for each in containers for rule in each.restart_policy_rules or ())
    mounts = (mount for each in containers for mount in each.volume_mounts or ())
    needs = {
        RESTART_ALL: any(rule.action == "RestartAllContainers" for rule in rules),
        USER_NAMESPACE_ON_HOST_NETWORK: spec.host_network and spec.host_users is False,
        BIND_MOUNT_OPTIONS: any(mount.bind_mount_options for mount in mounts),
    }
    return tuple(feature for feature, needed in needs.items() if needed)
