"""The manual's examples run, and its links lead somewhere. The pages on JAX and the dialects have their own tests."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["README.md", "docs/porting.md", "docs/notebooks.md"])
def test_examples_print_something(page, capsys):
    for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        exec(example.replace("import torch\n", "import rushlight as torch\n"), {})
    assert capsys.readouterr().out


def test_links_lead_to_files():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+)[#)]", page.read_text())]
    assert links and [link for page, link in links if not (page.parent / link).exists()] == []
