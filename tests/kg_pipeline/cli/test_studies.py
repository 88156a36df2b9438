from pathlib import Path
from types import SimpleNamespace

import kg_pipeline as kg


def test_loop_quotes_the_run_path_in_the_suggested_command(run_command, monkeypatch):
    study = kg.load_run(Path(__file__).parents[2] / "stored" / "study-1")
    loop = SimpleNamespace(answerer=SimpleNamespace(path=Path("my runs/qa")), questions="q", metrics={}, study=study)
    monkeypatch.setattr(kg, "close_loop", lambda *arguments, **options: loop)
    assert "kg-pipeline qa ask 'my runs/qa' " in run_command("loop").stdout
