import subprocess
import sys

import pytest

from embeddings.interactions import TranslationalInteraction, get_interaction, get_model_names, register_interaction
from embeddings.settings import ModelSettings
from embeddings.utils.errors import InputError


def test_registry_imports_neither_torch_nor_numba():
    script = "import sys, embeddings.interactions; print(*{'torch', 'numba', 'pykeen'} & set(sys.modules))"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert result.stdout.split() == []


def test_unregistered_model_is_rejected():
    with pytest.raises(InputError, match=r"Unknown model 'transd'.* Choose from transe, transh, transr, distmult"):
        get_interaction("transd")
    with pytest.raises(InputError, match=r"Setting model = 'transd': Unknown model 'transd'.*[a-z]\.$"):
        ModelSettings.parse({"model": "transd", "dim": 2, "norm": 2})


@pytest.mark.parametrize(("name", "message"), [("transe", "already registered"), ("TransX", "must be lowercase")])
def test_register_interaction_rejects_invalid_names(name, message):
    expected_names = get_model_names()
    with pytest.raises(InputError, match=message):
        register_interaction(type("Invalid", (TranslationalInteraction,), {"name": name}))
    assert get_model_names() == expected_names
