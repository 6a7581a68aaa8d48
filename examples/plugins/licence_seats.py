"""Start no more pods than a floating licence has seats, wherever in the cluster they run.

A pod names its licence in a label, and takes one seat unless another label says more. The number
of seats is in a Licence; see resources.yaml.

The cache keeps the index, and changes it in every trial. That is all it takes for an urgent pod to
preempt for a seat, for a gang to start only if all of its members get one, and for `berth explain`
and `berth simulate` to agree with the scheduler.
"""

import berth

LICENCES = berth.custom_resource("example.com/v1", "Licence", "licences", namespaced=False)

# Any reason but Unschedulable keeps autoscalers from adding a node, which would bring no seat.
NO_SEAT = "NoLicenceSeat"


def seats_wanted(pod: berth.Pod) -> dict[str, int]:
    """By the name of the licence."""
    name = pod.labels.get("example.com/licence")
    if name is None:
        return {}
    seats = pod.labels.get("example.com/licence-seats", "1")
    if not seats.isdecimal():
        raise ValueError(f"example.com/licence-seats must be a whole number, not {seats!r}")
    return {name: int(seats)}


class LicenceSeats(berth.Plugin):
    watches = (LICENCES,)
    taken = berth.Index(seats_wanted)

    def pre_filter(self, pod: berth.Pod) -> berth.Refusal | None:
        for name, wanted in seats_wanted(pod).items():
            licence = self.context.get(LICENCES, name)
            if licence is None:
                return berth.Refusal(f"there is no Licence {name}", NO_SEAT)
            seats, taken = licence.spec["seats"], self.taken.total(name, against=pod)
            if taken + wanted > seats:
                holder = next(self.taken.items(name), None)
                return berth.Refusal(
                    f"Licence {name} has {taken} of {seats} seats taken ({wanted} wanted)",
                    NO_SEAT,
                    # A seat comes free with its pod, unless there could never be enough.
                    final=wanted > seats,
                    evidence=(f"one holder is {holder.namespace}/{holder.name}",) if holder else (),
                )
        return None
