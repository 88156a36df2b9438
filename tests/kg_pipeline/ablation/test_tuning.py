import json

import kg_pipeline as kg

TRIAL_SEED = 2**32 - 1


def get_trial_modification_times(study_directory):
    modification_times = {}
    for path in study_directory.glob("cells/*/result.json"):
        result = json.loads(path.read_text())
        if result["settings"].get("seed") == TRIAL_SEED and "best" not in result:
            modification_times[path] = path.stat().st_mtime_ns
    return modification_times


def test_tuning_runs_equal_trials_without_test_data_and_reuses_them(study_arguments, tmp_path):
    qa_section = study_arguments["qa"] | {"beam": 1, "trials": 2, "dim": {"choices": [8, 16]}}
    arguments = {"models": "transe,transh", "seeds": 1, "controls": [], "out": tmp_path, "workers": 1}
    study = kg.ablate("sample", embeddings=study_arguments["embeddings"] | {"trials": 3}, qa=qa_section, **arguments)
    for result in study.variant_results:
        tuning = result.job_results["tuning"]
        assert len(tuning["trials"]) == (3 if result.task_name == "link" else 2)
        assert tuning["best"] == max(tuning["trials"], key=lambda trial: trial["valid_score"])["settings"]
        assert tuning["best"].items() <= dict(kg.load_run(result.run_directory).settings).items()
    trials = study.variant_results[0].job_results["tuning"]["trials"]
    assert trials[0]["settings"] == {"learning_rate": 0.2767, "margin": 5}  # the preset's values
    assert "First trial" in study.report.read_text()

    modification_times = get_trial_modification_times(tmp_path)
    assert not any("metrics" in json.loads(path.read_text()) for path in modification_times)
    extended_study = kg.ablate("sample", embeddings=study_arguments["embeddings"] | {"trials": 4}, **arguments)
    assert extended_study.variant_results[0].job_results["tuning"]["trials"][:3] == trials
    extended_times = get_trial_modification_times(tmp_path)
    assert modification_times.items() < extended_times.items()
    assert len(extended_times) == len(modification_times) + 2
