from kg_pipeline.runs.run_directory import RunDirectory
from kg_pipeline.runs.transitions import create_run, select_default_path


def test_concurrent_runs_with_one_default_name_get_distinct_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = RunDirectory(select_default_path("same", resume=False))
    second = RunDirectory(select_default_path("same", resume=False))
    with create_run(first, {}, {}, "same"), create_run(second, {}, {}, "same"):
        assert [first.path.name, second.path.name] == ["same", "same-2"]


def test_default_name_selects_last_existing_directory_only_to_resume(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert select_default_path("my graph", resume=True).name == "my-graph"
    for name in ("my-graph", "my-graph-2"):
        (tmp_path / "runs" / name).mkdir(parents=True)
    assert select_default_path("my graph", resume=True).name == "my-graph-2"
    assert select_default_path("my graph", resume=False).name == "my-graph-3"
