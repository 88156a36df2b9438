"""Give the command input past each stated limit, under a memory limit, and time the refusal."""

import gzip
import os
import resource
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import print_table

MAX_DATA_BYTES = 1 << 30
MEGABYTE = 1 << 20
FACTORS = " ".join(f"--set {name}=1,2,3,4,5,6,7,8,9,10" for name in ("dim", "margin", "epochs", "negatives"))
STORED_RUNS_DIRECTORY = Path(__file__).resolve().parents[1] / "tests" / "stored"

CASES = {
    "A label of 1 MB": "stats label.tsv",
    "A name of 1 MB": "stats sample --names name.tsv",
    "A line of 200 MB": "stats line.tsv",
    "A question of 1 MB, in a file": "qg train question.csv --kb sample",
    "A question of 100 kB, asked": f"qa ask {shlex.quote(str(STORED_RUNS_DIRECTORY / 'qa-1'))} {'x' * 100_000}",
    "An archive of 10 GB of triples": "stats triples.tsv.gz",
    "An archive of 10 GB of questions": "qg train questions.csv.gz --kb sample",
    "A diagram of 100,000 entities": "subgraph star.tsv hub --max-nodes all --max-facts all --out star.svg",
    "A study of 30 million rows": f"ablate sample --seeds 1000 {FACTORS}",
    "A study file of 200 MB": "ablate line.toml",
}


def _write_inputs(directory: Path) -> None:
    megabyte_text = b"x" * MEGABYTE
    blocks_by_file = {
        "label.tsv": [b"a\tr\t" + megabyte_text],
        "name.tsv": [b"Warsaw\t" + megabyte_text],
        "question.csv": [b"question,answers\n" + megabyte_text + b"?,Warsaw"],
        "line.tsv": [megabyte_text] * 200,
        "line.toml": [megabyte_text] * 200,
        "star.tsv": (b"hub\tr\t%d\n" % index for index in range(100_000)),
        "triples.tsv.gz": [gzip.compress(b"a\tr\tbcd\n" * (MEGABYTE // 8))] * 10_000,
        "questions.csv.gz": [gzip.compress(b"Who?,me\n" * (MEGABYTE // 8))] * 10_000,
    }
    for name, blocks in blocks_by_file.items():
        with (directory / name).open("wb") as file:
            file.writelines(blocks)


def _measure_refusal(case: str, directory: Path) -> dict[str, str]:
    start = time.perf_counter()
    result = subprocess.run(
        [sys.executable, "-m", "kg_pipeline", *shlex.split(CASES[case])],
        cwd=directory,
        env=os.environ | {"KG_PIPELINE_CACHE": str(directory)},
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MAX_DATA_BYTES, MAX_DATA_BYTES)),
    )
    seconds = time.perf_counter() - start
    message = result.stderr.strip().splitlines()[-1]
    return {"Input": case, "Status": str(result.returncode), "Seconds": f"{seconds:.1f}", "Message": message[:200]}


def main() -> None:
    with tempfile.TemporaryDirectory() as temp_directory:
        _write_inputs(Path(temp_directory))
        print_table(_measure_refusal(case, Path(temp_directory)) for case in CASES)


if __name__ == "__main__":
    main()
