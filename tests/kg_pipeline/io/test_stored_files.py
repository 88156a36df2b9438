from pathlib import Path

from kg_pipeline.io.stored_files import list_stored_files

STORED_DIRECTORY = Path(__file__).parents[2] / "stored"


def test_list_stored_files_covers_every_stored_run_and_study():
    directories = [manifest_path.parent for manifest_path in STORED_DIRECTORY.rglob("run.json")]
    assert len(directories) > 20
    for directory in directories:
        listed_files = set(list_stored_files(directory))
        for job_directory in directory.glob("cells/*"):
            listed_files.update(list_stored_files(job_directory))
        assert {path for path in directory.rglob("[!.]*") if path.is_file()} <= listed_files
