import polars as pl
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from kg_pipeline.io.spreadsheets import TABLE_SUFFIXES, encode_csv, encode_table, is_unedited_table, unescape_formulas

TEXTS = st.text(" \t\r\n\"',|=-a中\ufeff\\", max_size=4)


def test_encode_csv_escapes_formulas_reversibly():
    table = pl.DataFrame({"text": ["=1+1", " @SUM(A1)", "+1", "-1", "a=b"], "number": -1})
    stored_table = pl.read_csv(encode_csv(table))
    assert stored_table["text"].to_list() == ["'=1+1", "' @SUM(A1)", "'+1", "'-1", "a=b"]
    assert unescape_formulas(stored_table).equals(table)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.none() | TEXTS, st.none() | st.lists(TEXTS), st.none() | st.floats(0, 1)), min_size=1))
def test_is_unedited_table_recognizes_any_encoded_table(tmp_path, rows):
    schema = pl.Schema({"text": pl.String, "labels": pl.List(pl.String), "score": pl.Float64})
    for suffix in TABLE_SUFFIXES:
        path = tmp_path / f"out{suffix}"
        path.write_bytes(encode_table(pl.DataFrame(rows, schema, orient="row"), suffix))
        assert is_unedited_table(path, schema)
