"""Time every command and its Python call, cold and warm, on a generated graph with names and questions.

A cold command has empty caches, so it parses, indexes and compiles. A warm one is the same command again. In Python,
the first call is in a new interpreter, with importing and opening; then the call alone is repeated.
"""

import contextlib
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from generate import SHAPES, build_parser
from harness import measure_command, measure_seconds, print_table, run_in_subprocess

GRAPH_ARGUMENTS = "triples.txt --names names.tsv"
LOAD_GRAPH = "kb = kg.load('triples.txt', names='names.tsv')"
LOAD_EMBEDDINGS = "run = kg.load_run('train')"
LOAD_QA = "run = kg.load_run('qa-train')"
LOAD_QG = "run = kg.load_run('qg-train')"
SHORT_LOOP_OPTIONS = "--set qa.epochs=1 --set generate.limit={questions}"

# The command, the Python setup and the Python call. A run's directory has its task's name, for the later tasks.
TASKS = {
    "stats": (f"stats {GRAPH_ARGUMENTS}", LOAD_GRAPH, "kb.stats()"),
    "search": (f"search {GRAPH_ARGUMENTS} '{{typo}}'", LOAD_GRAPH, "kb.search('{typo}')"),
    "facts": (f"facts {GRAPH_ARGUMENTS} '{{name}}'", LOAD_GRAPH, "kb.facts('{name}')"),
    "paths": (f"paths {GRAPH_ARGUMENTS} '{{name}}' {{other}}", LOAD_GRAPH, "kb.paths('{name}', '{other}')"),
    "subgraph": (
        f"subgraph {GRAPH_ARGUMENTS} '{{name}}' --hops 2 --out {{out}}.html",
        LOAD_GRAPH,
        "kb.subgraph('{name}', 2).save('{out}.html')",
    ),
    "train": (f"train {GRAPH_ARGUMENTS} --epochs 1 --out {{out}}", LOAD_GRAPH, "kg.train(kb, epochs=1, out='{out}')"),
    "evaluate": ("evaluate train --sample 200", LOAD_EMBEDDINGS, "run.evaluate(sample=200)"),
    "predict": (
        "predict train --head '{name}' --relation {relation}",
        LOAD_EMBEDDINGS,
        "run.predict('{name}', '{relation}')",
    ),
    "similar": ("similar train '{name}'", LOAD_EMBEDDINGS, "run.similar('{name}')"),
    "export": ("export train --out {out}.parquet", LOAD_EMBEDDINGS, "run.export('{out}.parquet')"),
    "qa train": (
        f"qa train questions.jsonl --kb {GRAPH_ARGUMENTS} --epochs 1 --out {{out}}",
        LOAD_GRAPH,
        "kg.train_qa('questions.jsonl', kb, epochs=1, out='{out}')",
    ),
    "qa evaluate": ("qa evaluate qa-train", LOAD_QA, "run.evaluate()"),
    "qa ask": ("qa ask qa-train '{question}'", LOAD_QA, "run.ask('{question}').answers"),
    "qg train": (
        f"qg train questions.jsonl --kb {GRAPH_ARGUMENTS} --encoder none --epochs 1 --out {{out}}",
        LOAD_GRAPH,
        "kg.train_qg('questions.jsonl', kb, encoder='none', epochs=1, out='{out}')",
    ),
    "qg evaluate": ("qg evaluate qg-train", LOAD_QG, "run.evaluate()"),
    "qg generate": (
        "qg generate qg-train --limit 100 --out {out}.jsonl",
        LOAD_QG,
        "run.generate_to('{out}.jsonl', limit=100)",
    ),
    "ablate": (
        f"ablate {GRAPH_ARGUMENTS} --models transe --seeds 2 --dim 16 --epochs 1 --out {{out}}",
        LOAD_GRAPH,
        "kg.ablate(kb, models='transe', seeds=2, embeddings=dict(dim=16, epochs=1), out='{out}')",
    ),
    "loop": (
        f"loop {GRAPH_ARGUMENTS} --test test.jsonl --scorer reader {SHORT_LOOP_OPTIONS} --out {{out}}",
        LOAD_GRAPH,
        "kg.close_loop(kb, 'test.jsonl', scorer='reader', qa=dict(epochs=1), generate=dict(limit={questions}), "
        "out='{out}')",
    ),
}


def _write_inputs(scale: float, seed: int, shape: str, question_count: int) -> dict[str, object]:
    """Write the graph, its names and rule-based questions. Return the values of the placeholders in `TASKS`."""
    from generate_names import write_named_graph

    import kg_pipeline as kg

    triples_path, names_path = write_named_graph(Path(), scale, seed, shape)
    generator = kg.train_qg(kb=triples_path, names=names_path, out="generator")
    questions = generator.generate(limit=question_count, num=1, max_answers=100)
    questions = questions.sample(fraction=1, shuffle=True, seed=seed)
    questions.write_ndjson("questions.jsonl")
    questions.head(question_count // 10).write_ndjson("test.jsonl")

    entities = generator.kb.entities
    unique_entities = entities.filter(entities["name"].is_unique())
    name = unique_entities["name"].filter(unique_entities["name"].str.contains(r"^[A-Za-z ]{10,}$"))[0]
    return {
        "name": name,
        "typo": name[:3] + name[4:],
        "other": unique_entities["id"][-1],
        "relation": generator.kb.relations["id"][0],
        "question": questions["question"].filter(~questions["question"].str.contains("'"))[0],
        "questions": question_count,
    }


def _measure_python_calls(setup: str, first_call: str, second_call: str) -> list[float]:
    """Time two calls in a new interpreter. The first time includes the imports and `setup`."""
    statements = [f"import kg_pipeline as kg; {setup}; {first_call}", second_call]
    script = (
        "import time\n"
        f"for statement in {statements!r}:\n"
        "    start = time.perf_counter()\n"
        "    exec(statement)\n"
        "    print(time.perf_counter() - start)"
    )
    return [float(line) for line in subprocess.check_output([sys.executable, "-c", script]).split()]


def _measure_task(task: str, placeholders: dict[str, object], max_repeat_seconds: float) -> dict[str, str]:
    command, setup, call = TASKS[task]
    os.environ["KG_PIPELINE_CACHE"] = os.environ["NUMBA_CACHE_DIR"] = str(Path("temp/cache").resolve())
    cold_output = task.replace(" ", "-") if task.endswith("train") else "temp/cold"
    cold = measure_command(shlex.split(command.format(out=cold_output, **placeholders)))
    row = {"Task": f"`{task}`", "Cold": f"{cold.seconds:.3g}", "Warm": "", "Python, first": "", "Again": ""}
    if cold.seconds < max_repeat_seconds:
        warm = measure_command(shlex.split(command.format(out="temp/warm", **placeholders)))
        calls = [call.format(out=f"temp/{name}", **placeholders) for name in ("first", "second")]
        first_seconds, second_seconds = _measure_python_calls(setup, *calls)
        row |= {
            "Warm": f"{warm.seconds:.3g}",
            "Python, first": f"{first_seconds:.3g}",
            "Again": f"{second_seconds:.3g}",
        }
    shutil.rmtree("temp", ignore_errors=True)
    return row | {"Peak GB": f"{cold.peak_gb:.2f}"}


def _measure_start_up(*arguments: str) -> str:
    return f"{measure_seconds(subprocess.check_output, [sys.executable, *arguments]):.2f}"


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("--shape", choices=SHAPES, default="fb2m")
    parser.add_argument("--questions", type=int, default=2_000)
    parser.add_argument("--tasks", default=",".join(TASKS), help="a task that loads a run needs its training task")
    parser.add_argument("--max-repeat-seconds", type=float, default=60, help="a slower task is run only once")
    arguments = parser.parse_args()
    help_seconds = _measure_start_up("-m", "kg_pipeline", "--help")
    print_table([{"--help": help_seconds, "import": _measure_start_up("-c", "import kg_pipeline")}])
    with tempfile.TemporaryDirectory() as temp_directory, contextlib.chdir(temp_directory):
        os.environ["KG_PIPELINE_CACHE"] = "temp"
        input_options = (arguments.scale, arguments.seed, arguments.shape, arguments.questions)
        placeholders = run_in_subprocess(_write_inputs, *input_options)
        shutil.rmtree("temp", ignore_errors=True)
        tasks = arguments.tasks.split(",")
        print_table(_measure_task(task, placeholders, arguments.max_repeat_seconds) for task in tasks)


if __name__ == "__main__":
    main()
