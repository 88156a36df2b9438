import json

import numpy as np
import pytest
from click.testing import CliRunner

import kg_pipeline as kg
from kg_pipeline.ablation.config.study_config import StudyConfig
from kg_pipeline.cli import main

QA_SECTION = '[qa]\nquestions = "sample"\n'


@pytest.mark.parametrize(
    ("toml_text", "expected_message"),
    [
        ("modles = []", "Unknown key 'modles'. Did you mean models?"),
        ('models = ["transee"]', "Did you mean transe?"),
        ("dim = 8", r"belongs in a table such as \[embeddings\]"),
        ("generate = 3", "generate must be a table"),
        ("[embeddings]\nscorer = 'irn'", "--set qa.scorer="),
        ("[embeddings]\nseeds = 2", "above the first table"),
        ("keep_facts = [0.5, 1]", "cannot be a factor"),
        ("seeds = 0", "a count from 1"),
        ("seeds = [1, -1]", "each seed must be an integer"),
        ("level = 0.95", "Use 0.05"),
        ('baseline = "transx"', "Unknown model in baseline 'transx'"),
        ("baseline = {dimm = 4}\n[embeddings]\ndim = [4, 8]", "Did you mean dim?"),
        (
            "baseline = {model = 'transr', dim = 4}\n[embeddings]\ndim = [4, 8]\ntransr.dim = [6, 8]",
            "matches no variant",
        ),
        ("[embeddings]\ntrials = 2\npreset = {choices = ['best']}", "cannot be tuned"),
        (QA_SECTION + 'encoder = "./absent"', "encoder = './absent' is not a directory"),
        ("[embedings]\ndim = 4", "Did you mean embeddings?"),
        ("[embeddings]\nepoch = 4", r"\[embeddings\]: Unknown key 'epoch'. Did you mean epochs?"),
        ("[embeddings]\ndim = [8, 0]", "dim = 0"),
        ("[embeddings]\ndim = []", "is an empty list"),
        ("[embeddings]\nseed = 1", "determined by the study's seeds"),
        ("[embeddings.transr]\nmargn = 4", "Did you mean margin?"),
        ("[embeddings]\nmargin = {low = 1, high = 2}", "Add trials"),
        ("[embeddings]\ntrials = 2\nmargin = {low = 2, high = 1}", "is not a valid search range"),
        ("[embeddings]\ntrials = 2\ndim = {low = 0, high = 4}", "dim = 0"),
        ("[embeddings]\ntrials = 2\nall_facts = true", "requires validation triples"),
        ("[embeddings]\nall_facts = true", "nothing to evaluate"),
        (f"[embeddings]\ndim = {[*range(1, 200)]}\nepochs = {[*range(1, 200)]}", "limit is 20,000"),
        (QA_SECTION + 'scorrer = "irn"', r"\[qa\]: Unknown key 'scorrer'. Did you mean scorer?"),
        (QA_SECTION + 'scorer = ["irn", "readr"]', "Did you mean reader?"),
        (QA_SECTION + "dynamic = [false, true]", "`dynamic` applies only to"),
        (QA_SECTION + "beam = [1, 0]", "beam = 0"),
        (QA_SECTION + 'training = "generate"', "Did you mean generated?"),
        (QA_SECTION + 'metric = "hits"', "Unknown metric"),
        (QA_SECTION + "[generate]\nnum = 0", r"\[generate\]: num is 0"),
        ("[generate]\nnum = [1, 2]", r"\[generate\]: num is a list"),
        ("[generate]\nbeam = {low = 1, high = 2}", r"\[generate\]: beam cannot be tuned"),
        ('[generate]\nrun = "absent"', "absent"),
        ('[qa]\nquestions = "absent.csv"', "There is no file"),
        ('[qg]\nquestions = "sample"\nneighbors = 0', "Did you mean neighbours?"),
        ("[qg]\nepochs = 1", "There are no questions"),
    ],
    ids=lambda value: value[:30],
)
def test_ablate_rejects_invalid_config_before_writing(toml_text, expected_message, tmp_path):
    study_file = tmp_path / "my.toml"
    study_file.write_text(f'graph = "sample"\n{toml_text}')
    with pytest.raises(kg.InputError, match=rf"my\.toml: .*{expected_message}"):
        kg.ablate(study_file, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_study_file_resolves_relative_paths_and_is_overridden_by_arguments(tmp_path):
    lines = []
    for head in range(8):
        lines += [f"e{head}\tr\te{tail}\n" for tail in range(head)]
    (tmp_path / "triples.tsv").write_text("".join(lines))
    study_file = tmp_path / "Study.TOML"
    study_file.write_text('graph = "triples.tsv"\nmodels = ["TransH"]\n[embeddings]\ndim = [4, 8]')
    jobs = kg.ablate(study_file, seeds=[7], embeddings={"epochs": 1}, dry_run=True, out=tmp_path / "out")
    assert jobs.filter(stage="embeddings")["about"].to_list() == ["transh dim=4, seed 7", "transh dim=8, seed 7"]
    assert not (tmp_path / "out").exists()


def test_from_layers_merges_sections_key_by_key():
    file_values = {
        "seeds": 5,
        "embeddings": {"transr": {"epochs": 4, "dim": 8}},
        "qa": {"questions": "a", "scorer": "irn"},
    }
    overrides = {"seed": 10, "embeddings": {"dim": np.array([2, 4]), "transr": {"norm": 2}}, "qa": "b"}
    config = StudyConfig.from_layers(file_values, overrides)
    assert json.dumps(config.sections["embeddings"]) == '{"transr": {"epochs": 4, "norm": 2}, "dim": [2, 4]}'
    assert config.sections["qa"] == {"questions": "b", "scorer": "irn"}
    assert config.seeds == (10, 11, 12, 13, 14)


@pytest.mark.parametrize(
    ("options", "expected_descriptions"),
    [
        ("--models TransH --seeds 2 --seed 5", ["transh, seed 5", "transh, seed 6"]),
        ("--models transe --seeds 4, --dim 4 --dim 8", ["transe dim=4, seed 4", "transe dim=8, seed 4"]),
        (
            "--models transr --seeds 1 --set embeddings.transr.norm=[1,2]",
            ["transr norm=1, seed 0", "transr norm=2, seed 0"],
        ),
        (
            "--models= --seeds 1 --qa sample --set controls=none --set qa.scorer=irn,reader",
            ["scorer=irn, seed 0", "scorer=reader, seed 0"],
        ),
    ],
)
def test_command_options_define_grid(options, expected_descriptions, tmp_path):
    arguments = ["ablate", "sample", *options.split(), "--dry-run", "--json", "--out", str(tmp_path)]
    jobs = json.loads(CliRunner().invoke(main, arguments).stdout)["cells"]
    assert [job["about"] for job in jobs if job["stage"].endswith("-test")] == expected_descriptions
