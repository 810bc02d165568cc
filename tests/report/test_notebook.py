from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

from tests.report.studies import two_models_factorial

NOTEBOOK = Path(__file__).parents[2] / "experiments/notebooks/tour.ipynb"


@pytest.mark.suite
def test_the_notebook_takes_a_factorial_to_a_decision(project):
    two_models_factorial(project / "results", "factorial")
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": project}}).execute()
    shown = [
        output.data for cell in notebook.cells for output in cell.get("outputs", ()) if "execution_count" in output
    ]
    assert "<b>Depends:</b> hide=timeout_ms is" in shown[0]["text/html"]
    assert "poll" in shown[2]["text/html"]
    assert sum("image/svg+xml" in data for data in shown) == 3
