"""Reading a trace as spreadsheets save it."""

import io

import pytest

from berth.model.meta import InputError
from berth.planning.replay import trace
from berth.planning.replay.trace import TraceJob, read_trace

HEADER = "job,team,submit_s,duration_s,gpus,limit_s\n"
CLEAN = f"{HEADER}é 1,nlp,0,60.5,1,\n2,ops,30,1200,16,3600\n"
JOBS = [TraceJob("é 1", "nlp", 0, 60.5, 1), TraceJob("2", "ops", 30, 1200, 16, 3600)]


def read(data):
    return read_trace(io.BytesIO(data.encode() if isinstance(data, str) else data), "t.csv")


SAVED = {
    "clean": CLEAN,
    "UTF-8 with a mark": CLEAN.encode("utf-8-sig"),
    "Unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("60.5", "60,5"),
    "a line that names the separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows and columns": "\n,,\n" + CLEAN.replace("\n", ",,\n") + ",,,,,\n\n",
    "spaces": CLEAN.replace(",", " , ").replace("3600", "\u00a03600"),
    "all quoted": "".join(f'"{line}"\n'.replace(",", '","') for line in CLEAN.splitlines()),
    "numbers as cells show them": CLEAN.replace("1200,16", "1.2E+03,16.00"),
    "no last cell or newline": CLEAN.replace("1,\n", "1\n").rstrip(),
    "other columns, order and case": (
        'GPUs,Note,Team,Job,Duration_s,Submit_s,Limit_s\n16,"a,\nb",ops,2,1200,30,3600\n'
        "1,,nlp,é 1,60.5,0\n"
    ),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_every_way_of_saving_gives_the_same_jobs(data):
    assert read(data) == JOBS


BAD = {
    "a word": (f"{HEADER}a,t,0,soon,1", "line 2, column 4 (duration_s): 'soon' is not a number"),
    "negative": (f"{HEADER}a,t,-1,1,1", "line 2, column 3 (submit_s)"),
    "not a number": (f"{HEADER}a,t,0,nan,1", "line 2, column 4"),
    "part of a GPU": (f"{HEADER}a,t,0,1,0.5", "column 5 (gpus): '0.5' is not a whole number"),
    "huge": (f"{HEADER}a,t,0,1,1e999", "above the limit of 80,000"),
    "an ambiguous comma": (f'{HEADER}a,t,0,"1,200",1', "thousands separators"),
    "an ambiguous point": ("job;team;submit_s;duration_s;gpus\na;t;0;1.200;1", "thousands"),
    "a limit of zero": (f"{HEADER}a,t,0,1,1,0", "column 6 (limit_s): a limit must be above 0"),
    "a short row": (f"{HEADER}\n\na,t,0", "line 4, column 4 (duration_s): it is empty"),
    "a long row": (f"{HEADER}a,b,t,0,1,1,9", "line 2, column 7: the header has only 6"),
    "after a cell of two lines": (f'{HEADER}"a\nb",t,0,1,1\nc,,0,1,1', "line 4, column 2 (team)"),
    "one name twice": (
        f"{HEADER}a,t,0,1,1\na,t,0,1,1",
        "line 3, column 1 (job): 'a' is also on line 2",
    ),
    "an open quote": (f'{HEADER}"a,t,0,1,1\nb,t,0,1,1', "line 2: unexpected end"),
    "no header": ("a,t,0,1,1", "line 1: the header has no column job or team"),
    "one column twice": ("job,team,submit_s,duration_s,gpus,gpus", "gpus twice"),
    "a mistyped limit": (
        "job,team,submit_s,duration_s,gpus,limit",
        "column 6: name 'limit' limit_s",
    ),
    "no rows": (HEADER, "has no jobs"),
    "empty": ("", "has no jobs"),
    "an old code page": (CLEAN.encode("cp1252"), "line 2: not UTF-8"),
}


@pytest.mark.parametrize(("data", "message"), BAD.values(), ids=BAD)
def test_a_bad_file_says_where_and_why(data, message):
    with pytest.raises(InputError) as raised:
        read(data)
    assert str(raised.value).startswith("t.csv")
    assert message in str(raised.value)


@pytest.mark.parametrize("limit", ["MAX_JOBS", "MAX_BYTES"])
def test_a_trace_past_a_limit_is_refused(monkeypatch, limit):
    monkeypatch.setattr(trace, limit, 1)
    with pytest.raises(InputError, match="limit of 1"):
        read(CLEAN)
