"""The `extenders` section, as plugins that are added to every profile."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from berth.config.strict import FieldError
from berth.framework.plugin import Plugin
from berth.framework.settings import ProfileSettings
from berth.plugins.extenders.extender import extender_plugin
from berth.plugins.extenders.settings import ExtenderSettings
from berth.plugins.resources.node_resources_fit import NodeResourcesFit


def with_extenders(
    profiles: Sequence[ProfileSettings], extenders: Sequence[ExtenderSettings]
) -> tuple[ProfileSettings, ...]:
    _check(extenders)
    plugins: dict[type[Plugin], ExtenderSettings] = {}
    seen: Counter[str] = Counter()
    # As in kube-scheduler, those that may fail are asked last.
    for each in sorted((e for e in extenders if e.is_called), key=lambda each: each.ignorable):
        seen[title := each.endpoint().title] += 1
        name = f"extender {title}" + (f" ({seen[title]})" if seen[title] > 1 else "")
        plugins[extender_plugin(name, each)] = each
    resources = (resource for each in extenders for resource in each.managed_resources)
    ignored = [resource.name for resource in resources if resource.ignored_by_scheduler]
    return tuple(_extended(profile, plugins, ignored) for profile in profiles)


def _extended(
    profile: ProfileSettings, extenders: dict[type[Plugin], ExtenderSettings], ignored: list[str]
) -> ProfileSettings:
    plugins, args = {}, {**profile.args, **{kind.name: each for kind, each in extenders.items()}}
    for point, own in profile.plugins.items():
        added = tuple(kind for kind in extenders if kind.implements(point))
        plugins[point] = added + own if point == "bind" else own + added
    if isinstance(fit := args.get(NodeResourcesFit.name), NodeResourcesFit.Args):
        names = (*fit.ignored_resources, *ignored)
        args[NodeResourcesFit.name] = msgspec.structs.replace(fit, ignored_resources=names)
    weights = {kind.name: each.weight for kind, each in extenders.items() if each.prioritize_verb}
    return replace(profile, plugins=plugins, args=args, weights={**profile.weights, **weights})


def _check(extenders: Sequence[ExtenderSettings]) -> None:
    binders = [i for i, each in enumerate(extenders) if each.bind_verb]
    if len(binders) > 1:
        raise FieldError(
            f"extenders[{binders[1]}].bindVerb",
            f"only one extender may bind, and extenders[{binders[0]}] does",
        )
    managed: set[str] = set()
    for i, each in enumerate(extenders):
        for j, resource in enumerate(each.managed_resources):
            if resource.name in managed:
                raise FieldError(
                    f"extenders[{i}].managedResources[{j}].name",
                    f"{resource.name} is listed twice. Only one extender may manage it",
                )
            managed.add(resource.name)
