"""Tables line up, and fit, where a character takes two columns."""

from unicodedata import east_asian_width

import pytest

from berth.cli import queue_output
from berth.cli.tables import figure_table, shortened
from berth.cli.text import aligned
from tests.support.forecasts import running, view_of, waiting
from tests.support.queues import queue
from tests.support.views import gpu_node


def columns(text):
    return sum(1 + (east_asian_width(each) == "W") for each in text)


@pytest.mark.parametrize("table", [aligned, figure_table])
def test_rows_end_in_one_column(table):
    rows = table([["音声チーム", "1"], ["vision", "2"], ["語" * 30, "3"]])
    assert set(map(columns, rows)) == {63}


@pytest.mark.parametrize("width", range(8, 12))
def test_a_name_is_shortened_by_columns(width):
    short = shortened("音声認識のチーム", width)
    assert (columns(short), short[0], short[-1]) == (width, "音", "ム")


def test_berth_queue_fits_80_columns():
    wide = "語" * 40
    jobs = [running(f"{wide}-r", "n", namespace=wide), waiting(f"{wide}-w")]
    assert max(map(columns, queue_output.lines(view_of(gpu_node("n"), queue(wide), *jobs)))) == 80
