"""The README and the manual: their examples run, and their links, signatures and settings match the code."""

import inspect
import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import polars as pl
import pytest
from click.testing import CliRunner

import kg_pipeline as kg
from embeddings.interactions import registry
from embeddings.settings import EmbeddingSettings
from kg_pipeline.ablation.config.study_config import get_study_keys
from kg_pipeline.cli import main
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.qg.settings import QGSettings

ROOT = Path(__file__).parents[2]
PAGE_PATHS = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = {path.relative_to(ROOT).as_posix().removeprefix("docs/"): path.read_text("utf-8") for path in PAGE_PATHS}
FAST_OPTIONS = {  # without them, the manual's commands would take an hour
    "train": "--epochs 1",
    "qa train": "--epochs 1",
    "qg train": "--epochs 1 --encoder none --set hidden=16 --set samples=2",
    "qg generate": "--limit 20",
    "ablate": "--dry-run",
    "loop": "--dry-run",
}


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def find_commands(page):
    return re.findall(r"^(?:\./run )?kg-pipeline (.*)", "".join(find_code_blocks(page, "sh")), re.MULTILINE)


def iter_python_examples():
    for page in PAGES:
        for index, code in enumerate(find_code_blocks(page, "python")):
            yield pytest.param(code, id=f"{page}-{index}")


def format_signature(function):
    """Format the signature as the reference shows it: without `self` and annotations."""
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        if parameter.name != "self":
            parameters.append(parameter.replace(annotation=parameter.empty))
    return str(inspect.Signature(parameters))


def list_anchors(path):
    headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("code", list(iter_python_examples()))
def test_python_examples_run(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_INTERACTIONS", dict(registry._INTERACTIONS))  # an example registers a model
    monkeypatch.setattr(kg, "train", partial(kg.train, epochs=20))  # unless the example sets `epochs`
    exec(code, {})


@pytest.mark.parametrize("page", [page for page in PAGES if find_commands(page)])
def test_commands_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "data/sample/train.tsv", "triples.tsv")
    shutil.copy(ROOT / "data/sample/names.tsv", "names.tsv")
    questions = pl.read_csv(ROOT / "data/sample/questions/train.tsv", separator="\t").select("question", "answers")
    for name in ("questions.csv", "real.csv"):
        questions.gather_every(4).write_csv(name)
    Path("study.toml").write_text(find_code_blocks("ablation.md", "toml")[0])
    for command in find_commands(page):
        arguments = shlex.split(command.replace("--meteor", ""), comments=True)  # METEOR is slow, and tested separately
        fast_options = FAST_OPTIONS.get(arguments[0]) or FAST_OPTIONS.get(" ".join(arguments[:2]), "")
        result = CliRunner().invoke(main, arguments + fast_options.split(), catch_exceptions=False)
        assert result.exit_code == 0, f"{command}: {result.output}"


def test_python_reference_lists_every_public_name_with_correct_signatures():
    for name in kg.__all__:
        assert re.search(rf"(`|## ){name}\b", PAGES["python.md"])
    for section in PAGES["python.md"].split("\n## ")[1:]:
        namespace = kg if section.startswith("Functions") else getattr(kg, section.split()[0])
        first_column = " ".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE))
        calls = re.findall(r"`(\w+)(\(.*?\))`", first_column)
        assert calls
        for name, documented_signature in calls:
            assert documented_signature == format_signature(getattr(namespace, name))


@pytest.mark.parametrize("path", [*PAGE_PATHS, ROOT / "data/README.md"], ids=lambda path: str(path.relative_to(ROOT)))
def test_relative_links_resolve(path):
    for file_name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
        target = path.parent / file_name if file_name else path
        assert target.exists()
        if anchor:
            assert anchor in list_anchors(target)


@pytest.mark.parametrize(
    ("page", "settings"),
    [
        ("training", {*EmbeddingSettings.model_fields, "preset", "all_facts"}),
        ("qa-training", {*QASettings.model_fields}),
        ("qg-training", {*QGSettings.model_fields}),
        ("ablation", {*get_study_keys()}),
    ],
)
def test_every_setting_is_documented(page, settings):
    table = PAGES[f"{page}.md"].split("| Setting |")[1].split("\n\n")[0]
    first_column = " ".join(row.split("|")[1] for row in table.splitlines()[2:])
    assert set(re.findall(r"`(\w+)`", first_column)) == settings


def test_documented_study_file_is_valid(tmp_path):
    study_path = tmp_path / "study.toml"
    study_path.write_text(find_code_blocks("ablation.md", "toml")[0])
    jobs = kg.ablate(study_path, dry_run=True, out=tmp_path / "out")
    assert {"embeddings", "link-test", "qg-test", "qa-test"} <= set(jobs["stage"])
