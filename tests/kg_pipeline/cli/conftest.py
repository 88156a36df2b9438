import json

import pytest
from click.testing import CliRunner

from kg_pipeline.cli import main


@pytest.fixture(autouse=True)
def _change_to_temp_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def run_command():
    def invoke_command(*arguments, exit_code=0):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return invoke_command


@pytest.fixture(scope="session")
def run_json_command(run_command):
    def invoke_json_command(*arguments):
        return json.loads(run_command(*arguments, "--json").stdout)

    return invoke_json_command
