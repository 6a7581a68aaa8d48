from berth import ClusterApi, Plugin, Pod


class DefaultBinder(Plugin):
    """Bind through the pod's `binding` subresource."""

    async def bind(self, pod: Pod, node_name: str, api: ClusterApi) -> bool:
        await api.bind(pod, node_name)
        return True
