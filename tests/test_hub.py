import hashlib

import pytest

import rushlight as rl
from rushlight.utils import model_zoo


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A checkpoint whose name holds the start of its digest."""
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "home"))
    monkeypatch.setattr(rl.hub, "_chosen_folder", None)
    rl.save({"weight": rl.arange(3)}, file := tmp_path / "model")
    return file.rename(tmp_path / f"model-{hashlib.sha256(file.read_bytes()).hexdigest()[:8]}.pth")


def test_weights_are_downloaded_once(published, tmp_path, capsys):
    first = rl.hub.load_state_dict_from_url(published.as_uri(), check_hash=True)
    published.unlink()
    assert first["weight"].tolist() == model_zoo.load_url(published.as_uri())["weight"].tolist() == [0, 1, 2]
    assert (tmp_path / "home/hub/checkpoints" / published.name).exists() and "100%" in capsys.readouterr().err


def test_changed_file_is_not_kept(published, tmp_path):
    published.write_bytes(b"other")
    rl.hub.set_dir(tmp_path / "chosen")
    with pytest.raises(RuntimeError, match="invalid hash value"):
        rl.hub.load_state_dict_from_url(published.as_uri(), check_hash=True)
    assert list((tmp_path / "chosen/checkpoints").iterdir()) == []


def test_code_is_not_fetched():
    with pytest.raises(NotImplementedError, match="does not run code"):
        rl.hub.load("owner/repository", "model")
