import subprocess
import sys

import pytest

import kg_pipeline as kg


def test_default_training_does_not_import_torch():
    script = "import sys, kg_pipeline as kg; kg.train(epochs=1).predict('virus', 'isa'); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def list_imported_modules(*arguments):
    script = "import sys; from kg_pipeline.cli import main; main(standalone_mode=False); print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).splitlines()[-1].split()


@pytest.mark.parametrize("command", ["", "train", "ablate"])
def test_help_imports_neither_numpy_nor_polars_nor_tabulate(command):
    assert {"numpy", "polars", "tabulate"}.isdisjoint(list_imported_modules(*command.split(), "--help"))


def test_predict_imports_no_training_or_table_library():
    kg.train("nations", model="rotate", epochs=1, out="run")
    slow_modules = {"numba", "torch", "tabulate", "wcwidth"}
    script = "import sys, kg_pipeline as kg; kg.load_run('run').predict('uk', 'embassy'); print(*sys.modules)"
    assert slow_modules.isdisjoint(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert slow_modules.isdisjoint(list_imported_modules("predict", "run", "--head", "uk", "--relation", "embassy"))
