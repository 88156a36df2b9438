import pytest

from embeddings.utils.errors import InputError
from kg_pipeline.io.config import load_config, resolve_overrides


def test_load_config_normalizes_keys_of_windows_file(tmp_path):
    path = tmp_path / "config.toml"
    path.write_bytes("\ufeff  Batch-Size = 4 \r\n\r\n[ QA ]\r\nQuestions = 'Mes Thés.csv'".encode())
    assert load_config(path) == {"batch_size": 4, "qa": {"questions": "Mes Thés.csv"}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"dim = 4\nMy study\n", r"cannot be read as TOML: Expected '='.*line 2,"),
        (b"dim = " + b"1" * 5_000, "cannot be read as TOML"),
        (b"dim = 4\nDim = 8\n", "gives dim twice"),
        ("dim = 4".encode("utf-16"), "not UTF-8"),
        (b"dim = " + b"[" * 5_000, "too deeply"),
        (b"#" * 100_001, "longer than the limit"),
    ],
    ids=["syntax", "long integer", "duplicate key", "UTF-16", "nesting", "size"],
)
def test_load_config_reports_file_and_cause(content, message, tmp_path):
    path = tmp_path / "config.toml"
    path.write_bytes(content)
    with pytest.raises(InputError, match=rf"config\.toml .*{message}"):
        load_config(path)


def test_resolve_overrides_prefers_arguments_other_than_none(tmp_path):
    path = tmp_path / "config.toml"
    path.write_text("dim = 4\nseed = 1")
    assert resolve_overrides(path, {"dim": None, "seed": 0, "epochs": None}) == {"dim": 4, "seed": 0}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("My study\nseed = 1\n", "Expected '='"),
        ("model = transe\n", "Invalid value"),
        ('graph = "C:\\data.csv"\n', "Unescaped"),
        ("seed\u00a0= 1\n", "Expected '='"),
        ("seeds = [1, 2\n\n", "Unclosed array"),
        ('model = "transe', "Unterminated string"),
    ],
)
def test_load_config_reports_line_cause_and_remedy_of_syntax_error(text, cause, tmp_path):
    path = tmp_path / "config.toml"
    path.write_text(f"dim = 4\n{text}", encoding="utf-8")
    with pytest.raises(InputError, match=rf"config\.toml cannot be read as TOML: {cause}") as error:
        load_config(path)
    assert f"Correct line 2, {text.splitlines()[0]!r}. The syntax is name = value" in str(error.value)
    assert "# before a title" in str(error.value)
