from berth import Change, Fix, Plugin, Pod, Refusal, Wakes


class SchedulingGates(Plugin):
    """Keep a pod out of the queue while it has scheduling gates."""

    def pre_enqueue(self, pod: Pod) -> Refusal | None:
        if not pod.gates:
            return None
        names = ", ".join(pod.gates)
        text = f"remove the scheduling gate{'s' * (len(pod.gates) > 1)} {names}"
        fix = Fix("removeGates", text, edit=lambda spec: spec.pop("schedulingGates"), in_place=True)
        return Refusal(f"waiting for scheduling gates: {names}", fixes=(fix,))

    def wakes(self, change: Change) -> Wakes:
        return False
