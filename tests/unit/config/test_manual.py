"""docs/configuration.md keeps up with the code."""

import re

from berth.config.presets import PRESETS, load_settings
from berth.config.registry import catalog
from tests.support.paths import DOCS

MANUAL = (DOCS / "configuration.md").read_text(encoding="utf-8")


def test_every_preset_plugin_and_argument_is_there():
    known = catalog(())
    arguments = [
        a for plugin in known.plugins.values() for a in plugin.Args.__struct_encode_fields__
    ]
    names = {*PRESETS, *known.plugins, *known.predicates, *arguments}
    assert names - set(re.findall(r"\w+", MANUAL)) == set()


def test_the_example_loads(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text(re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1])
    assert [p.weights["NodeResourcesFit"] for p in load_settings(path).profiles] == [1, 5]
