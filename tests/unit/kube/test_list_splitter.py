import json

import pytest

from berth.kube.list_splitter import ListSplitter

ITEMS = [{"a": [{"b": {}}, []], "text": '}]"{\\'}, {}, {"né": "\\"}]
METADATA = {"resourceVersion": "7", "nested": {"not": [{"an": "item"}]}}
LISTS = {
    "built-in kind": {"kind": "PodList", "metadata": METADATA, "items": ITEMS},
    "custom resource": {"items": ITEMS, "metadata": METADATA},
    "empty": {"metadata": METADATA, "items": []},
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("whole", LISTS.values(), ids=LISTS)
def test_a_list_reads_the_same_wherever_it_is_cut(whole, indent):
    data = json.dumps(whole, indent=indent, ensure_ascii=False).encode()
    for size in range(1, len(data) + 1):
        splitter = ListSplitter()
        chunks = (data[start : start + size] for start in range(0, len(data), size))
        items = [json.loads(bytes(raw)) for chunk in chunks for raw in splitter.feed(chunk)]
        assert items == whole["items"]
        assert json.loads(splitter.envelope)["metadata"]["resourceVersion"] == "7"
