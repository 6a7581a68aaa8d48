import io
import json
import os
import subprocess
import sys
from random import Random

import pytest
import yaml

from berth.model.documents import parse_documents, read_documents
from berth.model.meta import InputError

VALUE = {"kind": "Pod", "spec": {"note": "né 🚢", "sizes": [1, 0.5, True, None]}}
YAML = "# A comment\nkind: Pod\nspec:\n  note: né 🚢  # Another\n  sizes: [1, 0.5, true, null]\n"


def documents(data):
    data = data.encode() if isinstance(data, str) else data
    return parse_documents(io.BytesIO(data), "f.yaml", 1 << 20)


def contents(data):
    return [document.content for document in documents(data)]


SAVED_AS = {
    "clean": YAML,
    "CRLF": YAML.replace("\n", "\r\n"),
    "BOM": YAML.encode("utf-8-sig"),
    "UTF-16": YAML.replace("\n", "\r\n").encode("utf-16"),
    "empty documents": f"---\n---\n# Nothing\n---\n{YAML}---\n...\n",
    "JSON with escapes": json.dumps(VALUE),
    "JSON with tabs": json.dumps(VALUE, indent="\t"),
    "JSON with a BOM": json.dumps(VALUE).encode("utf-8-sig"),
    "JSON in UTF-16": json.dumps(VALUE, ensure_ascii=False).encode("utf-16"),
    "JSON with a comment": "# Why\n" + json.dumps(VALUE, indent="\t", ensure_ascii=False),
}


@pytest.mark.parametrize("data", SAVED_AS.values(), ids=SAVED_AS)
def test_every_way_of_saving_reads_the_same(data):
    assert contents(data) == [VALUE]


SCALARS = {
    "2024-01-02T03:04:05Z": "2024-01-02T03:04:05Z",
    "2024-01-02": "2024-01-02",
    "12:30": "12:30",
    "=": "=",
    "100m": "100m",
    "1.2.3": "1.2.3",
    "5e345": "5e345",
    ".inf": ".inf",
    "089": "089",
    "'7'": "7",
    "!!str 7": "7",
    "!!int '7'": 7,
    "-7": -7,
    "0644": 420,
    "0x1F": 31,
    "1_000": 1000,
    "1.5e+3": 1500.0,
    "Yes": True,
    "off": False,
    "~": None,
    "9" * 5000: "9" * 5000,
}


@pytest.mark.parametrize(("text", "value"), SCALARS.items(), ids=[text[:24] for text in SCALARS])
def test_scalars(text, value):
    [content] = contents(f"a: {text}")
    assert (content["a"], type(content["a"])) == (value, type(value))


def test_keys_stay_text():
    assert contents("1: a\non: b\nnull: c") == [{"1": "a", "on": "b", "null": "c"}]


def test_own_keys_beat_merged_ones_and_earlier_merges_beat_later():
    [content] = contents("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc: {x: 0, <<: [*a, *b]}")
    assert content["c"] == {"x": 0, "y": 1, "z": 2}


@pytest.mark.parametrize("data", ["a: 1\n---\n---\nb: 2\n", '{"a": 1}\n\n\n{"b": 2}\n'])
def test_documents_know_their_place(data):
    found = [(d.content, d.source, d.number, d.line) for d in documents(data)]
    assert found == [({"a": 1}, "f.yaml", 1, 1), ({"b": 2}, "f.yaml", 2, 4)]


@pytest.mark.parametrize("data", ["", " \n", "# Nothing\n", "---\n", "null"])
def test_a_file_may_hold_nothing(data):
    assert contents(data) == []


def laughs(levels, first="lol"):
    lines = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, levels)]
    return "\n".join([f"a0: &a0 {first}", *lines])


def alias_ladder(levels):
    return "\n".join(["a0: &a0 []", *(f"a{n}: &a{n} [*a{n - 1}]" for n in range(1, levels))])


REFUSED = {
    "duplicate key": ("a: 1\nb:\n  c: 1\n  c: 2\n", "line 4, column 3: duplicate key 'c'"),
    "duplicate JSON key": ('{\n\t"a": 1,\n\t"a": 2\n}', "line 3, column 2: duplicate key 'a'"),
    "tab": ("a:\n\tb: 1\n", "line 2, column 1: .* Indent with spaces"),
    "open quote": ("a: 'b\nc: 1\n", "line 3, .* quoted scalar from line 1"),
    "JSON cut short": ('{"a": [1,\n2', "line 3, .* expected ','"),
    "bare star": ("name: *\n", "line 1, .* Quote a value that starts with a star"),
    "template": ("a: {{ .Values.a }}", "line 1, .* render it first"),
    "tag": ("a: !Ref b", "line 1, column 4: unknown tag '!Ref'"),
    "escape in a tag": ("a: !%ed%a0%80 b", "(no valid character|invalid)"),
    "no-break space": ("a:\xa01\nb: 2", "line 2, .* a no-break space"),
    "Latin-1": ("a: 1\nb: né\n".encode("latin-1"), "line 2: .* Save the file as UTF-8"),
    "merged scalar": ("<<: 1", "<< takes a mapping"),
    "unknown alias": ("a: *b", r"alias \*b has no anchor"),
    "alias from another document": ("a: &b 1\n---\nc: *b", r"line 3, .* alias \*b has no anchor"),
    "recursive alias": ("a: &a [*a]", "lies inside its own"),
    "billion laughs": (laughs(10), "aliases expand past the limit"),
    "few long laughs": (laughs(3, "x" * 100_000), "aliases expand past the limit"),
    "deep aliases": (alias_ladder(200), "line 100, .* limit of 100 levels"),
    "deep JSON": ("[" * 101 + "]" * 101, "limit of 100 levels"),
    "very deep JSON": ("[" * 400_000 + "]" * 400_000, "line 1, .* (100 levels|nesting depth)"),
    "very deep YAML": ("- " * 400_000, "limit of 100 levels"),
    "too large": ("#" * ((1 << 20) + 1), "larger than the limit of 1,048,576 bytes"),
}


@pytest.mark.parametrize(("data", "message"), REFUSED.values(), ids=REFUSED)
def test_refusals_name_the_file_and_the_cause(data, message):
    with pytest.raises(InputError, match=f"^f.yaml.*{message}"):
        documents(data)


@pytest.mark.parametrize("prefix", ["", "# YAML\n"])
def test_nesting_up_to_the_limit_is_read(prefix):
    text = "[" * 100 + "]" * 100
    assert contents(prefix + text) == [json.loads(text)]


def test_an_unreadable_path_is_named(tmp_path):
    with pytest.raises(
        InputError, match=r"Cannot read .*absent\.yaml: No such file.*Give the path"
    ):
        read_documents(tmp_path / "absent.yaml", 100)


def random_value(random, depth):
    if depth and random.random() < 0.7:
        items = [random_value(random, depth - 1) for _ in range(random.randrange(4))]
        items += items[:1]  # PyYAML writes the repeat as an alias.
        return random.choice([items, {f"k{n}": item for n, item in enumerate(items)}])
    texts = ["", "no", "1", "0.5", "010", "1e3", "a: b", "two\nlines\n", "~", "<<", "2024-01-02"]
    return random.choice([*texts, None, True, -3, 2**63, 0.25, 1e-7])


@pytest.mark.parametrize("flow", [True, False])
def test_what_pyyaml_writes_is_read_back(flow):
    random = Random(1)
    values = [{"root": random_value(random, 4)} for _ in range(50)]
    assert contents(yaml.safe_dump_all(values, default_flow_style=flow)) == values


READ_IN_LITTLE_MEMORY = """
import resource, sys
from berth.model.documents import read_documents

resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))
print(len(read_documents(sys.argv[1], 2**30)))
"""


def test_the_limit_on_size_costs_no_memory(tmp_path):
    def read(path, stdin=""):
        command = [sys.executable, "-c", READ_IN_LITTLE_MEMORY, path]
        result = subprocess.run(command, input=stdin, capture_output=True, text=True)
        return result.stdout + result.stderr

    (path := tmp_path / "f.yaml").write_text(text := f"{YAML}---\n" * 7)
    assert read(path) == read("/dev/stdin", text) == "7\n"
    os.truncate(path, 2**30 + 1)
    assert "larger than the limit of 1,073,741,824 bytes" in read(path)


def test_a_stream_is_read_whole_up_to_the_limit():
    data = json.dumps(["x" * 3_000_000]).encode()
    [document] = parse_documents(io.BytesIO(data), "f", len(data))
    assert document.content == json.loads(data)
    with pytest.raises(InputError, match="larger than the limit"):
        parse_documents(io.BytesIO(data), "f", len(data) - 1)
