"""Every field that the API server gives pods, nodes and CSI drivers has been considered.

When a newer server fails this test, see what its kube-scheduler does with each new field. Then
read the field, refuse the pods that use it in `model/pod_parsing.py`, or add it to `IGNORED`.
"""

from msgspec import inspect

from berth.model.kinds import CSI_DRIVERS, CSI_NODES, NODES, PODS

ROOTS = {
    "io.k8s.api.core.v1.Pod": PODS,
    "io.k8s.api.core.v1.Node": NODES,
    "io.k8s.api.storage.v1.CSIDriver": CSI_DRIVERS,
    "io.k8s.api.storage.v1.CSINode": CSI_NODES,
}

IGNORED = {
    "the API server turns it into fields that are read": {
        "PodSpec": "priorityClassName runtimeClassName",
        "PodAffinityTerm": "matchLabelKeys mismatchLabelKeys",
        "ContainerPort": "containerPort",
        "ResourceRequirements": "limits",
        "NodeStatus": "capacity",
    },
    "a controller turns it into a taint or a claim, which is read": {
        "NodeStatus": "conditions",
        "EphemeralVolumeSource": "volumeClaimTemplate",
    },
    "it tells the kubelet which container gets a claim's devices": {
        "ResourceRequirements": "claims",
        "PodExtendedResourceClaimStatus": "requestMappings",
    },
    "kube-scheduler places no pod by it": {
        "Pod": "apiVersion kind",
        "ObjectMeta": """deletionGracePeriodSeconds finalizers generateName generation
            managedFields selfLink""",
        "OwnerReference": "blockOwnerDeletion",
        "PodSpec": """automountServiceAccountToken dnsConfig dnsPolicy
            enableServiceLinks ephemeralContainers hostAliases hostIPC hostPID hostname
            hostnameOverride imagePullSecrets os readinessGates restartPolicy securityContext
            serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain""",
        "Container": """args command env envFrom imagePullPolicy lifecycle livenessProbe
            readinessProbe resizePolicy securityContext startupProbe stdin stdinOnce
            terminationMessagePath terminationMessagePolicy tty volumeDevices workingDir""",
        "ContainerPort": "name",
        "ContainerRestartRule": "exitCodes",
        "VolumeMount": """mountPath mountPropagation name readOnly recursiveReadOnly subPath
            subPathExpr""",
        "Toleration": "tolerationSeconds",
        "Volume": """azureFile cephfs configMap csi downwardAPI fc flexVolume flocker gitRepo
            glusterfs image nfs photonPersistentDisk projected quobyte scaleIO secret storageos
            vsphereVolume""",
        "AWSElasticBlockStoreVolumeSource": "fsType partition readOnly",
        "AzureDiskVolumeSource": "cachingMode diskName fsType kind readOnly",
        "CinderVolumeSource": "fsType readOnly secretRef",
        "EmptyDirVolumeSource": "medium sizeLimit",
        "GCEPersistentDiskVolumeSource": "fsType partition",
        "HostPathVolumeSource": "type",
        "ISCSIVolumeSource": """chapAuthDiscovery chapAuthSession fsType initiatorName
            iscsiInterface lun portals secretRef targetPortal""",
        "PersistentVolumeClaimVolumeSource": "readOnly",
        "PortworxVolumeSource": "fsType readOnly",
        "RBDVolumeSource": "fsType keyring secretRef user",
        "PodStatus": """ephemeralContainerStatuses hostIP hostIPs message observedGeneration podIP
            podIPs qosClass reason resize""",
        "PodCondition": "lastProbeTime lastTransitionTime observedGeneration",
        "ContainerStatus": """allocatedResourcesStatus containerID image imageID lastState ready
            restartCount started stopSignal user volumeMounts""",
        "ContainerState": "running waiting",
        "ContainerStateTerminated": "containerID exitCode message reason signal startedAt",
        "Node": "apiVersion kind",
        "NodeSpec": "configSource externalID podCIDR podCIDRs providerID",
        "Taint": "timeAdded",
        "NodeStatus": """addresses config daemonEndpoints features nodeInfo phase runtimeHandlers
            volumesAttached volumesInUse""",
        "CSIDriver": "apiVersion kind",
        "CSIDriverSpec": """attachRequired fsGroupPolicy nodeAllocatableUpdatePeriodSeconds
            podInfoOnMount requiresRepublish seLinuxMount tokenRequests volumeLifecycleModes""",
        "CSINode": "apiVersion kind",
        "CSINodeDriver": "nodeID topologyKeys",
    },
}
"""By reason and by the schema's type. What lies within an ignored field is ignored with it."""


def struct_within(shape):
    match shape:
        case inspect.UnionType(types=options):
            return next(filter(None, map(struct_within, options)), None)
        case inspect.VarTupleType(item_type=item):
            return struct_within(item)
    return shape if isinstance(shape, inspect.StructType) else None


def type_within(field):
    field = field.get("items", field)
    return field.get("allOf", [field])[0]["$ref"].rpartition("/")[2]


def unread(schemas, name, struct):
    """The fields of a schema that a wire struct does not decode, at any depth."""
    decoded = {field.encode_name: field.type for field in struct.fields}
    title = name.rpartition(".")[2]
    for key, field in schemas[name]["properties"].items():
        if key not in decoded:
            yield f"{title}.{key}"
        elif inner := struct_within(decoded[key]):
            yield from unread(schemas, type_within(field), inner)


def test_each_field_is_read_or_knowingly_ignored(control_plane):
    schemas = {}
    for group in ("api/v1", "apis/storage.k8s.io/v1"):
        schemas |= control_plane.api.request("GET", f"/openapi/v3/{group}")["components"]["schemas"]
    found = {
        field
        for name, kind in ROOTS.items()
        for field in unread(schemas, name, inspect.type_info(kind.wire_type))
    }
    ignored = {
        f"{title}.{key}"
        for types in IGNORED.values()
        for title, keys in types.items()
        for key in keys.split()
    }
    assert found == ignored
