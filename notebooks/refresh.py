"""Run the notebooks, and store the outputs that GitHub can show. The arguments select notebooks; the default is all."""

import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient

for path in sys.argv[1:] or sorted(Path(__file__).parent.glob("*.ipynb")):
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as working_directory:
        NotebookClient(notebook, record_timing=False, resources={"metadata": {"path": working_directory}}).execute()
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for cell in code_cells:
        cell.outputs = [output for output in cell.outputs if output.output_type != "stream"]  # progress and warnings
        for output in cell.outputs:
            if "image/svg+xml" in output.data:
                del output.data["text/html"]  # each interactive diagram holds a copy of BokehJS
            elif "<iframe" in output.data.get("text/html", ""):  # a report, whose tables follow it
                output.data["text/html"] = output.data["text/html"].partition("</iframe>")[2]
    nbformat.write(notebook, path)
