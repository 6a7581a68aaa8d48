import pytest

from tests.parity.comparison import Comparison


@pytest.fixture
def comparison_type():
    return Comparison


@pytest.fixture
def comparison(request, comparison_type, control_plane, cleaner, api, capsys):
    def report(summary):
        with capsys.disabled():
            print(f"\n{request.node.name}, {summary}")

    return comparison_type(control_plane, cleaner, report)
