from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "experiments/notebooks/tour.ipynb"


@pytest.mark.suite
def test_the_notebook_runs_a_study_and_shows_it(project):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": project}}).execute()
    shown = [
        output.data for cell in notebook.cells for output in cell.get("outputs", ()) if "execution_count" in output
    ]
    assert "loses 1 task" in shown[0]["text/html"]
    assert sum("image/svg+xml" in data for data in shown) == 4
    assert list(project.glob("results/studies/*/report.html"))
