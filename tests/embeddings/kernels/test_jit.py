import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from embeddings.kernels import jit

PACKAGE_DIRECTORY = Path(jit.__file__).parents[1]
EXTERNAL_MODEL_SCRIPT = """
import numpy as np
from numba import njit

from embeddings.kernels.jit import build_callback_caller, jit_callback
from embeddings.kernels.tables import PROJECT_SIGNATURE

SCALE = {scale}


def build_forward():
    from embeddings.kernels import linalg

    def forward(dim, projection, entities, projected):
        projected[0, 0] = SCALE * linalg.dot(entities, 0, projection, 0) / entities.shape[1]

    return forward


callback = jit_callback(build_forward(), PROJECT_SIGNATURE)
ones = np.ones((1, 16), np.float32)
projected = ones.copy()
call = build_callback_caller(PROJECT_SIGNATURE)
njit(lambda address, arguments: call(address, arguments))(callback.address, (16, ones, ones, projected))
print(projected[0, 0], callback.cache_hits)
"""


@pytest.mark.parametrize("source", ["kernels/linalg.py", "interactions/transh.py", "relation_ids.py", "constraints.py"])
def test_source_hash_covers_every_compiled_file(tmp_path, monkeypatch, source):
    package_copy = shutil.copytree(PACKAGE_DIRECTORY, tmp_path / "embeddings", ignore=shutil.ignore_patterns("__py*"))
    original_hash = jit._hash_sources()
    monkeypatch.setattr(jit, "__file__", str(package_copy / "kernels" / "jit.py"))
    assert jit._hash_sources() == original_hash
    with (package_copy / source).open("a") as file:
        file.write("\n")
    assert jit._hash_sources() != original_hash


def test_callback_of_an_external_model_is_cached_until_its_file_changes(tmp_path):
    script = tmp_path / "external_model.py"
    environment = os.environ | {"PYTHONPATH": str(PACKAGE_DIRECTORY.parent)}

    def run_script():
        return subprocess.check_output([sys.executable, script], env=environment, text=True).split()

    script.write_text(EXTERNAL_MODEL_SCRIPT.format(scale=2))
    assert run_script() == ["2.0", "0"]
    assert run_script() == ["2.0", "1"]
    script.write_text(EXTERNAL_MODEL_SCRIPT.format(scale=30))
    assert run_script() == ["30.0", "0"]
