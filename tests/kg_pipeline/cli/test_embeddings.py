import bz2
import hashlib
import signal
import subprocess
import sys
import tarfile
import threading
import time
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

import kg_pipeline as kg
from embeddings.interactions import get_model_names
from kg_pipeline.kb.datasets import DATASET_ARCHIVES

METRICS = {"mrr", "hits_at_1", "hits_at_3", "hits_at_10", "mean_rank"}
FAST_OPTIONS = ("--dim", "16", "--epochs", "5")


def test_train_without_arguments_trains_evaluates_and_predicts_on_umls(run_command):
    lines = run_command("train").stdout.splitlines()
    mrr = float(next(line for line in lines if line.startswith("both sides")).split()[3])
    assert mrr > 0.7
    assert sum(line.endswith(", ?") for line in lines) == 3
    assert lines[-1] == f"Saved to {Path('runs/umls-transe')}"
    assert Path("runs/umls-transe/curve.png").read_bytes().startswith(b"\x89PNG")


def test_embedding_commands_print_json_that_agrees_with_the_python_api(run_command, run_json_command):
    assert run_json_command("stats", "umls").items() >= {"entities": 135, "relations": 46, "triples": 6529}.items()
    trained = run_json_command(
        "train", "umls", *FAST_OPTIONS, "--set", "loss=softmax", "--set", "margin=2.5", "--out", "run"
    )
    run = kg.load_run("run")
    assert (run.settings.loss, run.settings.margin) == ("softmax", 2.5)
    assert (trained["run"], trained["metrics"].keys()) == ("run", METRICS)
    assert trained["triples_per_second"] == pytest.approx(5 * 5216 / trained["train_seconds"])
    assert run_json_command("evaluate", "run").items() >= {"run": "run", "metrics": trained["metrics"]}.items()
    assert run_json_command("evaluate", "run", "--split", "valid")["metrics"] == run.evaluate("valid").metrics

    predicted = run_json_command(
        "predict", "run", "--tail", "virus", "--relation", "isa", "--top", "3", "--exclude-known"
    )
    assert predicted["results"] == run.predict(None, "isa", "virus", top=3, exclude_known=True).to_dicts()
    assert predicted["results"][0].keys() >= {"id", "name", "score"}
    assert run_json_command("similar", "run", "virus") == {"results": run.similar("virus").to_dicts()}
    run_command("export", "run", "--format", "word2vec", "--out", "vectors")
    assert Path("vectors").read_text().startswith("135 16\n")


def test_text_output_shows_estimates_categories_and_counts(run_command):
    run_command("train", "umls", *FAST_OPTIONS, "--out", "run")
    text = run_command("evaluate", "run", "--sample", "50").stdout
    assert "estimates, from a random 50 of 661 triples" in text
    assert "95% CI lower" in text
    assert "N-N tails" in text
    assert ["triples", "6,529"] in [line.split() for line in run_command("stats", "umls").stdout.splitlines()]


def test_train_on_disjoint_edges_explains_why_nothing_is_held_out(run_command, run_json_command):
    Path("edges.tsv").write_text("".join(f"a{index}\tr\tb{index}\n" for index in range(10)))
    result = run_command("train", "edges.tsv", *FAST_OPTIONS)
    assert "Nothing can be held out: every triple has an entity" in result.stderr
    assert "no metrics" in result.stdout
    assert len(run_json_command("predict", "runs/edges-transe", "--head", "a1", "--relation", "r")["results"]) == 10


def test_control_characters_in_labels_are_escaped(run_command):
    Path("control.tsv").write_text("a\tr\tb\x1b]0;x\x07c\n")
    run_command("train", "control.tsv", *FAST_OPTIONS, "--out", "run")
    assert r"b\x1b]0;x\x07c" in run_command("similar", "run", "a").stdout


def test_control_characters_in_paths_are_escaped(run_command):
    assert r"Saved to run\x07" in run_command("train", "nations", *FAST_OPTIONS, "--out", "run\x07").stdout
    assert run_command("export", "run\x07", "--out", "\x07.npy").stdout == "Saved to \\x07.npy\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["train", "--set", "margin"], "expected NAME=VALUE"),
        (["ablate", "--dim", "4", "--set", "dim=8"], "dim is set by both --dim and --set"),
        (["ablate", "--set", "seeds=1", "--set", "seeds.first=2"], "seeds has both a value and the nested key"),
        (["qa", "evaluate", "run", "questions.csv", "--split", "test"], "not both"),
        (["qg", "generate", "run", "--resume"], "--resume needs --out"),
    ],
)
def test_conflicting_or_malformed_options_are_rejected(run_command, arguments, message):
    assert message in run_command(*arguments, exit_code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.tsv"], "missing.tsv"),
        (["empty.tsv"], "empty.tsv"),
        (["ragged.tsv"], "line 2"),
        (["ragged.tsv", "--model", "transx"], "Unknown model 'transx'"),
        (["ragged.tsv", "--set", "dimension=3"], "Unknown setting 'dimension'"),
        (["ragged.tsv", "--config", "ragged.tsv"], "cannot be read as TOML"),
        (["ragged.tsv", "--device", "tpu"], "Unknown device 'tpu'"),
        (["ragged.tsv", "--device", "cuda:99"], "Device cuda:99 is missing"),
        (["ragged.tsv", "--out", "existing"], "existing already exists"),
        (["ragged.tsv", "--out", "existing", "--resume"], "existing already exists"),
        (["umls", "--out", "empty.tsv/run"], "Check the path"),
        (["umls", "--model", "transr", "--dim", "60000"], "GB of memory"),
    ],
    ids=str,
)
def test_train_reports_invalid_input_in_one_line_and_writes_nothing(run_command, arguments, message):
    Path("empty.tsv").touch()
    Path("ragged.tsv").write_text("a\tr\tb\nc\tr\nd\tr\te\n")
    Path("existing").mkdir()
    Path("existing/notes.txt").write_text("user data")
    original_paths = sorted(Path().rglob("*"))
    result = run_command("train", *arguments, exit_code=2)
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert message in result.stderr
    assert sorted(Path().rglob("*")) == original_paths


def test_train_fb2m_downloads_and_trains(run_json_command, tmp_path, monkeypatch):
    site = "www.freebase.com"
    lines = [
        f"{site}/m/0{index}\t{site}/a/b/c\t{site}/m/0{index + 1} {site}/m/0{index + 2}\n" for index in range(10, 90)
    ]
    Path("triples").write_text("".join(lines))
    Path("FB5M.name.txt.bz2").write_bytes(bz2.compress(b'<fb:m.010>\t<fb:type.object.name>\t"alder"\t.\n'))
    with tarfile.open("SimpleQuestions_v2.tgz", "w:gz") as archive:
        archive.add("triples", "SimpleQuestions_v2/freebase-subsets/freebase-FB2M.txt")
    monkeypatch.setenv("KG_PIPELINE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/SimpleQuestions_v2.tgz"
        sha256 = hashlib.sha256(Path("SimpleQuestions_v2.tgz").read_bytes()).hexdigest()
        monkeypatch.setitem(DATASET_ARCHIVES, "fb2m", replace(DATASET_ARCHIVES["fb2m"], urls=(url,), sha256=sha256))
        result = run_json_command("train", "fb2m", "--names", "FB5M.name.txt.bz2", *FAST_OPTIONS)
        server.shutdown()
    assert (Path(result["run"]), result["ranked"]) == (Path("runs/fb2m-transe"), 16)
    assert kg.load_run(result["run"]).kb.stats()["triples"] == 160
    assert kg.load(result["run"]).entities.drop_nulls().rows() == [("/m/010", "alder", [])]


@pytest.mark.parametrize(("stop_signal", "exit_code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_interrupted_process_resumes_to_identical_weights(run_command, stop_signal, exit_code):
    arguments = ["train", "kinships", "--dim", "64", "--epochs", "150", "--set", "patience=0", "--out"]
    run_command(*arguments, "uninterrupted")
    with subprocess.Popen(
        [sys.executable, "-m", "kg_pipeline", *arguments, "run"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores Ctrl-C
    ) as process:
        while process.poll() is None and not any(Path("run/checkpoints").glob("[0-9]*")):
            time.sleep(0.005)
        process.send_signal(stop_signal)
    assert process.returncode == exit_code
    assert "Resuming after epoch" in run_command(*arguments, "run", "--resume").stderr
    assert Path("run/weights.safetensors").read_bytes() == Path("uninterrupted/weights.safetensors").read_bytes()


def test_train_help_lists_the_registered_models(run_command):
    assert f"One of {', '.join(get_model_names())}." in " ".join(run_command("train", "--help").stdout.split())


def test_train_logs_the_hold_out_and_its_run_loads_as_a_graph(run_command, run_json_command):
    assert "Holding out 196 triples" in run_command("train", "sample", *FAST_OPTIONS, "--out", "run").stderr
    assert run_json_command("stats", "run")["triples"] == 985
