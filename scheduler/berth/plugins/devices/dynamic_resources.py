from berth import Arguments, Plugin
from berth.model.durations import parse_duration


class DynamicResources(Plugin):
    """Lets a configuration name kube-scheduler's plugin. `Guard` refuses pods that need it."""

    idle_points = ("preEnqueue", "preFilter", "filter", "postFilter", "reserve", "preBind")

    class Args(Arguments, frozen=True):
        filter_timeout: str = "10s"

        def __post_init__(self) -> None:
            if parse_duration(self.filter_timeout) < 0:
                raise ValueError("filterTimeout must not be negative")
