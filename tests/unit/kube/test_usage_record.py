import pytest

from berth.runtime.usage.record import MOST_BYTES, decode_usage, encode_usage


@pytest.mark.parametrize(
    "amount",
    ["NaN", "-1", "1e999", '"3"', "null", "true", "{}", pytest.param("[" * 100_000, id="deep")],
)
def test_a_bad_amount_is_refused(amount):
    with pytest.raises(ValueError, match=r"\w"):
        decode_usage(f'{{"format": 1, "at": 5, "averages": {{"q": {{"cpu": {amount}}}}}}}')


def test_another_format_is_named_whatever_its_shape():
    with pytest.raises(ValueError, match="it has format 2"):
        decode_usage('{"format": 2, "averages": []}')


def test_the_smallest_users_are_dropped_first():
    averages = {f"{n:0200}": {"memory": float(n) * 2**30} for n in range(1, 4000)}
    text = encode_usage({"gpus": {"nvidia.com/gpu": 0.5}} | averages, 5)
    assert MOST_BYTES * 0.95 < len(text) <= MOST_BYTES
    first, *rest = decode_usage(text).averages
    assert (first, rest) == ("gpus", list(averages)[-len(rest) :])
