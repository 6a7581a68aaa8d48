from berth import Plugin, Pod


class PrioritySort(Plugin):
    """Higher priority first, then the pod that has waited longest."""

    def sort_key(self, pod: Pod, queued_at: float) -> tuple[float, ...]:
        return (-pod.priority, queued_at)
