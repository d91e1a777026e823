"""The manual's examples run, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

import rushlight

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CONTINUED = {"jax.md"}  # Its examples build on one another. On other pages each stands alone.


def examples_of(page):
    """Return each block of Python, after enough blank lines for a traceback to name the page's own."""
    text = page.read_text()
    blocks = re.finditer(r"```python\n(.*?)```", text, re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in blocks]


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")
@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rushlight.manual_seed(0)
    shared = {}
    for example in examples_of(page):
        source = example.replace("import torch\n", "import rushlight as torch\n")
        assert not re.search(r"^\s*(from|import) torch\b", source, re.MULTILINE), "this would run on PyTorch"
        exec(compile(source, page, "exec"), shared if page.name in CONTINUED else {})
        assert capsys.readouterr().out or "print(" not in source


def test_links_lead_to_files():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []
