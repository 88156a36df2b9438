from xml.etree import ElementTree

import pytest

import kg_pipeline as kg
from kg_pipeline.cli.output import print_table
from kg_pipeline.utils.formatting import format_truncated_list, render_table, truncate_label

MARKUP_LABEL = "<i>x</i> & $y$"


def parse_cells(html):
    return ["".join(cell.itertext()).strip() for cell in ElementTree.fromstring(html.split("<img")[0]).iter("td")]


@pytest.mark.parametrize(
    ("text", "expected"), [("北京" * 20, "北京北京…"), ("a\n\x07", r"a \x07"), ("i" * 14, "i" * 14), ("", "")]
)
def test_truncate_label_limits_the_width(text, expected):
    assert truncate_label(text, 4.5) == expected


def test_truncate_label_keeps_the_end():
    assert truncate_label("一二三四五六七八", 4.5, keep_end=True) == "一二…七八"


def test_format_truncated_list_counts_omitted_items():
    assert format_truncated_list(list("abc")) == "a; b; c"
    assert format_truncated_list(list("abcde")) == "a; b; c; 2 more"


def test_text_table_aligns_wide_characters_and_omits_empty_columns():
    rows = [{"id": "北京", "name": None, "n": 1000}, {"id": "  x", "name": None, "n": None}]
    assert render_table(rows, "text").splitlines() == ["id        n", "北京  1,000", "  x"]


@pytest.mark.parametrize("table_format", ["text", "html", "markdown", "latex"])
def test_table_keeps_numeric_labels_and_escapes_control_characters(table_format):
    table = render_table([{"id": "007", "\x1b": "\x01"}, {"id": "1e5", "\x1b": "a\nb"}], table_format)
    assert "007" in table
    assert "1e5" in table
    assert {"\x1b", "\x01"}.isdisjoint(table)
    assert "a\nb" not in table


@pytest.mark.parametrize("table_format", ["text", "html", "markdown", "latex"])
@pytest.mark.parametrize("rows", [[], [{"id": None}]])
def test_table_without_values_is_empty(rows, table_format):
    assert render_table(rows, table_format) == ""


def test_print_table_prints_nothing_without_rows(capsys):
    print_table([])
    assert capsys.readouterr().out == ""


def test_markdown_table_escapes_markup():
    table = render_table([{"label": "a|*b*", "mean": "0.5"}], "markdown", numeric_columns=["mean"])
    assert table.splitlines() == ["| label    |   mean |", "|:---------|-------:|", r"| a\|\*b\* |    0.5 |"]


def test_latex_table_uses_booktabs_and_escapes_commands():
    table = render_table([{"label": r"[\hline] 5%", "mean": -0.5}], "latex")
    assert [" ".join(line.split()) for line in table.splitlines()] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"label & mean \\",
        r"\midrule",
        r"{[}\textbackslash{}hline{]} 5\% & $-$0.500 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_html_table_aligns_text_left_and_numbers_right():
    table = ElementTree.fromstring(render_table([{"label": "<td>", "count": 1}], "html"))
    assert [cell.get("style") for cell in table.iter("td")] == ["text-align: left;", "text-align: right;"]


def test_knowledge_base_html_lists_largest_relations_and_hubs():
    label = MARKUP_LABEL
    kb = kg.load([("a", label, "b"), ("a", label, "c"), ("b", "r", "a")], names={"a": label})
    relation_cells = [label, "2", f"{label} → c", "r", "1", f"b → {label}"]
    assert parse_cells(kb._repr_html_()) == [*relation_cells, label, "3", "b", "2", "c", "1"]


def test_run_and_evaluation_html_show_metrics(tmp_path):
    run = kg.train("nations", dim=8, epochs=2, out=tmp_path / "<run>")
    assert parse_cells(run._repr_html_())[:3] == ["both sides", "201", f"{run.metrics['mrr']:.3f}"]
    assert '<img alt="Learning curve" src="data:image/png' in run._repr_html_()
    estimate_html = run.evaluate(sample=20)._repr_html_()
    assert "N-N tails" in parse_cells(estimate_html)
    assert "estimates, from a random 20 of 201 triples" in estimate_html
