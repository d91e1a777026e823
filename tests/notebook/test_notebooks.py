import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted(Path(__file__).parents[2].glob("notebooks/*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


@each_notebook
def test_runs_from_the_top_and_plots_without_complaint(path, kernel_environment, tmp_path):
    notebook = NotebookClient(nbformat.read(path, 4), timeout=600).execute(env=kernel_environment, cwd=tmp_path)
    shown = outputs(notebook)
    assert any("image/png" in output.get("data", ()) for output in shown)
    assert [output for output in shown if output.output_type == "error" or "Traceback" in output.get("text", "")] == []


@each_notebook
def test_is_saved_with_its_outputs_and_no_paths(path):
    shown = outputs(nbformat.read(path, 4))
    texts = [output.get("text") or output.data["text/plain"] for output in shown]
    assert texts and [text for text in texts if re.search(r"(?<!\w)/\w+/", text)] == []
