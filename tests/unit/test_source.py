"""Rules on the source that no linter checks."""

import ast
import inspect
import re
from collections import Counter
from pathlib import Path

import berth
from berth.config.registry import OPTIONAL, STANDARD
from tests.support.engine import Harness
from tests.support.paths import DOCS

SOURCE = Path(berth.__file__).parent


def nodes_in(folder, kind):
    for path in (SOURCE / folder).rglob("*.py"):
        yield from (
            each for each in ast.walk(ast.parse(path.read_text())) if isinstance(each, kind)
        )


def test_no_two_classes_share_a_name():
    names = Counter(each.name.lstrip("_") for each in nodes_in("", ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == ["Args"]


def test_built_in_plugins_use_only_documented_members_of_the_api():
    profile = Harness().profile
    context = profile.guard.context
    classes = [getattr(berth, name) for name in berth.__all__]
    offered = [
        *(each for each in classes if inspect.isclass(each) and ".model." not in each.__module__),
        context,
        context.selected,
        berth.Diagnosis(context.all_nodes),
        berth.Group(("", ""), profile.guard, profile.groups.placed),
    ]
    members = {name for each in offered if "numpy" not in repr(each) for name in dir(each)}
    documented = set(
        re.findall(r"\w+", " ".join(re.findall(r"`[^`\n]+`", (DOCS / "plugins.md").read_text())))
    )
    used = {
        each.attr
        for each in nodes_in("plugins", ast.Attribute)
        if not (isinstance(each.value, ast.Name) and each.value.id == "self")
    }
    # The types of values are not known here, so the names that containers have too must pass.
    common = {name for each in (dict, list, set) for name in dir(each)}
    assert (used & members) - documented - common - {"Args", "_replace"} == set()


def test_explain_and_rebalance_name_no_plugin():
    names = {plugin.name for plugin in (*STANDARD, *OPTIONAL)}
    for folder in ("engine", "planning/explain", "planning/rebalance"):
        words = {each.id for each in nodes_in(folder, ast.Name)}
        words |= {each.value for each in nodes_in(folder, ast.Constant)}
        assert not names & words
