import tomllib

from tests.support.paths import ROOT


def test_the_build_backend_is_pinned():
    requires = tomllib.loads((ROOT / "pyproject.toml").read_text())["build-system"]["requires"]
    assert requires
    assert [each for each in requires if "==" not in each] == []
