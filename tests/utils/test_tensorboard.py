import struct

import pytest
from tensorboardX.proto.event_pb2 import Event

import rushlight as rl
from rushlight.utils.tensorboard import SummaryWriter, summary


def logged(folder):
    """Return the step and the value for each tag. A record is a length, a checksum, an event and a checksum."""
    found = {}
    for file in folder.rglob("events.*"):
        rest = file.read_bytes()
        while rest:
            (size,) = struct.unpack_from("<Q", rest)
            event, rest = Event.FromString(rest[12 : 12 + size]), rest[16 + size :]
            found |= {value.tag: (event.step, value) for value in event.summary.value}
    return found


def test_summaries_of_settings_name_them():
    experiment, start, _ = summary.hparams({"momentum": rl.tensor(0.5)}, {"best": 1})
    assert b"best" in experiment.SerializeToString() and b"momentum" in start.SerializeToString()


def test_tensors_are_logged(tmp_path):
    loss = rl.tensor(0.5, requires_grad=True) * 3
    with SummaryWriter(log_dir=tmp_path) as writer:
        writer.add_scalar("loss", loss.bfloat16(), global_step=rl.tensor(7))
        writer.add_scalars("pair", {"train": loss}, 2)
        writer.add_histogram("weights", rl.arange(4.0), 3)
        writer.add_text("note", "words", 4)
        writer.add_hparams({"lr": 0.1}, {"best": loss}, run_name="run")
        with pytest.raises(NotImplementedError, match="TorchScript"):
            writer.add_graph(rl.nn.Tanh(), loss)
    found = logged(tmp_path)
    assert writer.get_logdir() == str(tmp_path)
    assert [found[tag][1].simple_value for tag in ("loss", "pair", "best")] == [1.5] * 3
    assert (found["loss"][0], found["weights"][1].histo.sum) == (7, 6)
    assert found["note/text_summary"][1].tensor.string_val == [b"words"]
