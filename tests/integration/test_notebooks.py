import json
import os
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from playwright.sync_api import expect

NOTEBOOK_DIRECTORY = Path(__file__).parents[2] / "notebooks"
MARKUP_LABEL = r"<i>x</i> costs $1 or $2 \(y\)"


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("notebooks")


@pytest.fixture(scope="module")
def get_notebook_url(working_directory, tmp_path_factory):
    """Start an isolated JupyterLab, and return a function that gives the URL of a notebook in it."""
    jupyter_directory = tmp_path_factory.mktemp("jupyter")
    jupyter_variables = {f"JUPYTER_{kind}_DIR": str(jupyter_directory / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate", "--LabApp.news_url="]
    command += ["--LabApp.extension_manager=readonly", "--LabApp.expose_app_in_browser=True"]
    with subprocess.Popen(command, cwd=working_directory, env=os.environ | jupyter_variables) as server:
        while not any(jupyter_directory.glob("RUNTIME/jpserver-*-open.html")):
            assert server.poll() is None
            time.sleep(0.1)
        server_info = json.loads(next(jupyter_directory.glob("RUNTIME/jpserver-*.json")).read_text())
        yield lambda name: f"{server_info['url']}doc/tree/{name}?token={server_info['token']}"
        server.terminate()


@pytest.mark.parametrize("name", sorted(path.name for path in NOTEBOOK_DIRECTORY.glob("*.ipynb")))
def test_every_cell_runs_and_has_a_result(name, working_directory):
    notebook = nbformat.read(NOTEBOOK_DIRECTORY / name, as_version=4)
    code_cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert all(cell.outputs for cell in code_cells), "run notebooks/refresh.py, so that readers see the results"
    assert "<iframe" not in json.dumps(notebook), "run notebooks/refresh.py, which removes the scripts"
    NotebookClient(notebook, resources={"metadata": {"path": working_directory}}).execute()
    for cell in code_cells:
        assert "execute_result" in [output.output_type for output in cell.outputs]


def test_jupyterlab_shows_a_static_image_until_the_cell_is_rerun(get_notebook_url, working_directory, browser_page):
    source = (
        f"import kg_pipeline as kg\nkb = kg.load([({MARKUP_LABEL!r}, 'r', '北京')])\ndisplay(kb.subgraph('北京'), kb)"
    )
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(source)], metadata=metadata)
    nbformat.write(NotebookClient(notebook).execute(), working_directory / "untrusted.ipynb")

    # An untrusted notebook loses its frames and scripts, as on GitHub.
    browser_page.goto(get_notebook_url("untrusted.ipynb"))
    static_image = browser_page.locator(".jp-OutputArea img")
    expect(static_image).to_be_visible(timeout=60_000)
    assert static_image.evaluate("(image) => image.naturalWidth") > 200
    expect(browser_page.locator(".jp-OutputArea iframe")).to_have_count(0)

    browser_page.evaluate("jupyterapp.shell.currentWidget.sessionContext.ready")
    browser_page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    frame = browser_page.frame_locator(".jp-OutputArea iframe")
    expect(frame.locator("main:not([aria-busy]) canvas").first).to_be_visible(timeout=60_000)
    expect(static_image).to_be_hidden()
    frame.get_by_role("searchbox").fill("costs")
    expect(frame.get_by_role("status")).to_have_text("1 found")
    expect(browser_page.get_by_role("cell", name=MARKUP_LABEL, exact=True)).to_be_visible()
    expect(browser_page.locator(".jp-OutputArea").locator("i, mjx-container")).to_have_count(0)
