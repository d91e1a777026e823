import pytest

from tests.harness import Case, assert_matches_pytorch, floats, ints


def with_rnn(fn, *inputs, **options):
    return Case(lambda t, *tensors: fn(t.nn.utils.rnn, *tensors), *inputs, **options)


def round_trip(rnn, x):
    packed = rnn.pack_padded_sequence(x, [2, 3, 2], batch_first=True, enforce_sorted=False)
    padded, lengths = rnn.pad_packed_sequence(packed, True, -1.0, total_length=5)
    return packed, padded, lengths, rnn.unpad_sequence(padded, lengths, batch_first=True)


def lists(rnn, a, b):
    packed = rnn.pack_sequence([a, b])
    return packed, rnn.unpack_sequence(packed), rnn.pad_sequence([b, a], True, 7, "left")


def conversions(rnn, x, order):
    packed = rnn.PackedSequence(x, order[:2], order.argsort())
    return (
        packed.double(),
        packed.long(),
        packed.to(x),
        packed.cpu() is packed,
        packed.is_cuda,
        rnn.invert_permutation(None),
    )


CASES = {
    "round-trip": with_rnn(round_trip, floats(3, 4, 2)),
    "lists": with_rnn(lists, floats(3, 2), floats(1, 2)),
    "lists-of-tokens": with_rnn(lists, ints(3), ints(2)),
    "conversions": with_rnn(conversions, floats(3), ints(3, low=1)),
    "unsorted": with_rnn(lambda rnn, x: rnn.pack_padded_sequence(x, [1, 2]), floats(2, 2), raises=RuntimeError),
    "empty-sequence": with_rnn(lambda rnn, x: rnn.pack_padded_sequence(x, [2, 0]), floats(2, 2), raises=RuntimeError),
    "too-few-lengths": with_rnn(
        lambda rnn, x, lengths: rnn.unpad_sequence(x, lengths), floats(2, 2), ints(1, low=1, high=3), raises=ValueError
    ),
    "total-length-too-short": with_rnn(
        lambda rnn, x: rnn.pad_packed_sequence(rnn.pack_sequence([x]), total_length=1), floats(2), raises=ValueError
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_matches_pytorch(name):
    assert_matches_pytorch(CASES[name])
