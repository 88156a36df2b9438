import csv
import re
import shutil
from pathlib import Path

import polars as pl
import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import expect

import kg_pipeline as kg
from kg_pipeline.ablation.jobs.job import add_checksum, load_job_result
from kg_pipeline.ablation.report.documents import render_markdown_report
from kg_pipeline.ablation.report.files import save_report
from kg_pipeline.io.checksums import compute_sha256
from kg_pipeline.io.json_files import save_json
from kg_pipeline.utils.formatting import escape_latex

STORED_DIRECTORY = Path(__file__).parents[2] / "stored"
MARKUP_LABEL = "=1+<img src=//x.test>|$a_b$ *c* [d](e) \\input{f} 50% #&"


@pytest.fixture(scope="module")
def markup_study(study, tmp_path_factory):
    """A copy of the study with `MARKUP_LABEL` as a model's name and in its test items."""
    study_directory = shutil.copytree(study.path, tmp_path_factory.mktemp("markup") / "study")
    manifest = kg.Study(study_directory).manifest
    for row in manifest["rows"]:
        row["factors"]["model"] = row["factors"]["model"].replace("random", MARKUP_LABEL)
    save_json(study_directory / "run.json", add_checksum(manifest))
    for items_path in study_directory.glob("cells/*/items.parquet"):
        items = pl.read_parquet(items_path)
        items.with_columns(asked=pl.lit(MARKUP_LABEL), given=MARKUP_LABEL + pl.col("given")).write_parquet(items_path)
        result = load_job_result(items_path.parent)
        result["files"][items_path.name] = compute_sha256(items_path)
        save_json(items_path.with_name("result.json"), add_checksum(result))
    modified_study = kg.Study(study_directory)
    save_report(modified_study)
    return modified_study


def parse_first_table(markdown):
    """Return the rows of the first Markdown table, as dictionaries."""
    table = re.search(r"(^\|.*\n)+", markdown, re.MULTILINE)[0]
    header, _, *rows = (re.split(r"\s*\|\s*", line)[1:-1] for line in table.splitlines())
    return [dict(zip(header, row, strict=True)) for row in rows]


def test_html_report_is_self_contained_and_escapes_labels(markup_study, study_arguments, browser_page):
    browser_page.goto(markup_study.report.as_uri())
    expect(browser_page.get_by_role("heading", level=1)).to_have_text(study_arguments["title"])
    expect(browser_page.get_by_role("heading", level=2)).to_have_text(
        ["Link prediction", "Question generation", "Question answering", "Failures and warnings", "Method"]
    )
    images = browser_page.locator("img")
    assert images.evaluate_all("images => images.map(image => image.naturalWidth > 500)") == [True] * 9
    expect(browser_page.locator("script, i, a")).to_have_count(0)
    expect(browser_page.get_by_role("cell", name=MARKUP_LABEL, exact=True).first).to_be_visible()
    expect(browser_page.locator("th").filter(has_text=re.compile("^Difference$"))).to_have_count(2)
    expect(browser_page.locator(".example b").first).to_have_text(MARKUP_LABEL)
    mean_mrr = markup_study.results.filter(task="link")["mrr"].mean()
    expect(browser_page.locator("tbody td").nth(1)).to_have_text(f"{mean_mrr:.3f}")
    browser_page.set_viewport_size({"width": 400, "height": 800})
    assert browser_page.evaluate("document.documentElement.scrollWidth") <= 400


def test_notebook_shows_report_or_falls_back_to_summary(markup_study, browser_page, tmp_path):
    page_path = tmp_path / "output.html"
    page_path.write_text(f"<meta charset=utf-8>{markup_study._repr_html_()}")
    browser_page.goto(page_path.as_uri())
    expect(browser_page.frame_locator("iframe").get_by_role("heading", name="Method")).to_be_attached()
    expect(browser_page.get_by_role("cell", name=MARKUP_LABEL, exact=True)).to_have_count(0)
    browser_page.evaluate("document.querySelector('iframe').remove()")
    expect(browser_page.get_by_role("cell", name=MARKUP_LABEL, exact=True)).to_be_visible()


@pytest.mark.parametrize("frame_name", ["results", "summary"])
def test_csv_has_every_row_and_no_formula(markup_study, frame_name):
    with (markup_study.path / f"{frame_name}.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["variant"].removeprefix("'") for row in rows] == getattr(markup_study, frame_name)["variant"].to_list()
    for row in rows:
        assert not any(cell.startswith("=") for cell in row.values())


def test_markdown_report_escapes_labels(markup_study):
    html = MarkdownIt().enable("table").render((markup_study.path / "report.md").read_text())
    assert '<td style="text-align:left">=1+&lt;img src=//x.test&gt;|$a_b$ *c* [d](e) \\input{f} 50% #&amp;</td>' in html
    assert not re.search("<(img|a|em|i)[ >]", html)


def test_latex_report_escapes_labels(markup_study):
    escaped_label = r"=1+\textless{}img src=//x.test\textgreater{}\textbar{}\$a\_b\$ "
    escaped_label += r"{*}c{*} {[}d{]}(e) \textbackslash{}input\{f\} 50\% \#\&"
    latex = (markup_study.path / "report.tex").read_text()
    assert re.search(rf"^ *{re.escape(escaped_label)} +& ", latex, re.MULTILINE)
    tables = re.findall(r"\\begin\{tabular\}\{(\w+)\}(.*?)\\end", latex, re.DOTALL)
    assert tables
    for alignments, body in tables:
        rows = [line for line in body.splitlines() if line.endswith("\\\\")]
        assert {len(re.split(r"(?<!\\)&", row)) for row in rows} == {len(alignments)}
    assert escape_latex("-0.1 to 1-N") == "$-$0.1 to 1-N"


@pytest.mark.parametrize("relative_path", ["study-1", "release-0.2.0/study"])
def test_stored_study_reports_its_epochs(relative_path):
    study = kg.load_run(STORED_DIRECTORY / relative_path)
    epoch_count = kg.load_run(study.variant_results[0].run_directory).results["epochs"]
    assert str(epoch_count) in parse_first_table(render_markdown_report(study))[0]["Epochs"].split()


def test_report_counts_pretraining_epochs_and_linked_triples_and_new_split_reuses_no_job(tmp_path):
    arguments = {"models": ["transe", "transr"], "seeds": 1, "embeddings": {"dim": 4, "epochs": 2}, "out": tmp_path}
    kb = kg.load("nations")
    study = kg.ablate(kb, workers=1, **arguments)
    markdown = (tmp_path / "report.md").read_text()
    epochs_and_verdicts = [(row["Epochs"], row["Verdict"]) for row in parse_first_table(markdown)]
    assert epochs_and_verdicts == [("2", "baseline"), ("6", "not tested")]
    expected_note = "201 of 201 test triples (100.0%) are between two entities that train already links"
    assert expected_note in markdown
    assert expected_note in study.report.read_text()
    assert kg.ablate(kb, dry_run=True, **arguments)["done"].all()
    assert not kg.ablate(kb.unsplit(), dry_run=True, **arguments)["done"].any()
