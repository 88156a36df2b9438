import importlib
import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings
from playwright.sync_api import sync_playwright

# Tests run in parallel, and torch's idle threads would otherwise spin on the other workers' cores.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

# Triton reads TRITON_INTERPRET when it is imported, which test modules cause through transformers.
if importlib.import_module("torch").cuda.is_available():
    os.environ.setdefault("KG_PIPELINE_TRITON", "1")
else:
    os.environ["TRITON_INTERPRET"] = "1"

INTEGRATION_DIRECTORY = Path(__file__).parent / "integration"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Schedule the integration tests first. They take longest, so at the end one worker would run them alone."""
    items.sort(key=lambda item: not item.path.is_relative_to(INTEGRATION_DIRECTORY))


@pytest.fixture(autouse=True, scope="session")
def _isolate_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KG_PIPELINE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def build_once(tmp_path_factory):
    """Return a function that calls `build(directory)` once for all xdist workers, and returns the directory."""
    root = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        root = root.parent  # that of this test session, which contains each worker's

    def get_directory(name, build):
        directory = root / "shared" / name
        marker = root / f"{name}.built"
        with FileLock(root / f"{name}.lock"):
            if not marker.exists():
                shutil.rmtree(directory, ignore_errors=True)  # another worker's build may have failed
                build(directory)
                marker.touch()
        return directory

    return get_directory


@pytest.fixture(scope="session")
def shared_data_directory():
    """The directory of the real data sets. The test is skipped if it is absent."""
    directory = Path(__file__).resolve().parents[2] / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return directory


@pytest.fixture(scope="session")
def tiny_bert_path(tmp_path_factory):
    """The directory of a randomly initialized one-layer BERT and its tokenizer, as a string."""
    import numpy as np
    from transformers import BertConfig, BertModel, BertTokenizer

    from kg_pipeline.text_models.seeding import fork_seeded_rng

    directory = tmp_path_factory.mktemp("bert")
    tokens = "[PAD] [UNK] [CLS] [SEP] [MASK] who is the boss of works for where home friend x"
    BertTokenizer({token: index for index, token in enumerate(tokens.split())}).save_pretrained(directory)
    config = BertConfig(vocab_size=16, hidden_size=32, intermediate_size=32, num_hidden_layers=1, num_attention_heads=2)
    with fork_seeded_rng(np.random.default_rng(0)):
        BertModel(config).save_pretrained(directory)
    return str(directory)


@pytest.fixture(scope="session")
def chinese_font():
    """Skip the test unless matplotlib finds one of the Chinese fonts that plots request."""
    from matplotlib.font_manager import get_font_names

    from kg_pipeline.visualization.fonts import CHINESE_FONTS

    if set(CHINESE_FONTS).isdisjoint(get_font_names()):
        pytest.skip("no Chinese font is installed")


@pytest.fixture(scope="session")
def chromium():
    executable = shutil.which("chromium") or shutil.which("google-chrome")
    if not executable:
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def browser_page(chromium):
    """A browser page. The test fails if the page raises an error or requests a non-local URL."""
    context = chromium.new_context(viewport={"width": 1300, "height": 900})
    errors = []

    def block_request(route):
        errors.append(route.request.url)
        route.abort()

    def record_policy_violation(message):
        # A page's Content Security Policy blocks a request before any route receives it.
        if "Content Security Policy" in message.text:
            errors.append(message.text)

    context.route(lambda url: not url.startswith(("file:", "http://127.0.0.1:")), block_request)
    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(error.stack))
    page.on("console", record_policy_violation)
    yield page
    context.close()
    assert errors == []
