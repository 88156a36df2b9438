import re
import shutil
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics import BLEU

import kg_pipeline as kg
from kg_pipeline.qg.evaluation import metrics
from kg_pipeline.qg.evaluation.meteor import compute_meteor
from kg_pipeline.qg.evaluation.report import build_report_notes
from kg_pipeline.qg.evaluation.tokenization import select_tokenization, tokenize_question

TOKENIZED_QUESTIONS = {
    "iPhone15是谁设计的\uff1f": "iphone15 是 谁 设 计 的 ?",
    "𠮷野家のラーメンは\uff12つ": "𠮷 野 家 の ラ ー メ ン は 2 つ ?",
    "กรุงเทพอยู่ที่ไหน": "ก รุ ง เ ท พ อ ยู่ ที่ ไ ห น ?",
    "ວຽງຈັນຢູ່ໃສ": "ວ ຽ ງ ຈັ ນ ຢູ່ ໃ ສ ?",
    "ភ្នំពេញនៅឯណា។": "ភ្ នំ ពេ ញ នៅ ឯ ណា ?",
    "ရန်ကုန်ဘယ်မှာလဲ။": "ရ န် ကု န် ဘ ယ် မှာ လဲ ?",
    "भारत की राजधानी क्या है?": "भारत की राजधानी क्या है ?",
    "ལྷ་ས་གང་ན་ཡོད།": "ལྷ ས གང ན ཡོད ?",
    "مَنْ كَتَبَ الكتاب؟": "مَنْ كَتَبَ الكتاب ?",
    "프랑스의 수도는?": "프랑스의 수도는 ?",
    "谁": "谁 ?",
}


def compute_corpus_scores(hypotheses, references):
    return metrics.compute_scores(metrics.compute_sufficient_statistics(hypotheses, references).sum(0))


@pytest.mark.parametrize(("question", "expected"), TOKENIZED_QUESTIONS.items())
def test_identical_question_scores_one_in_any_unicode_normal_form(question, expected):
    assert tokenize_question(question, select_tokenization([question])) == expected.split()
    scores = compute_corpus_scores([unicodedata.normalize("NFD", question)], [question])
    assert [scores[name] for name in ("bleu_1", "bleu_4", "rouge_l")] == pytest.approx([1, 1, 1])


def test_hindi_words_that_differ_in_vowel_signs_do_not_match():
    assert compute_corpus_scores(["कील मेला"], ["काल माली"])["bleu_1"] == pytest.approx(1 / 3)


CHINESE_QUESTIONS = st.text("北京在哪国", min_size=1, max_size=7)


@given(st.lists(st.tuples(CHINESE_QUESTIONS, CHINESE_QUESTIONS), min_size=1, max_size=4))
def test_chinese_bleu_equals_sacrebleu(pairs):
    questions = [question + "?" for question, _ in pairs]
    references = [reference + "?" for _, reference in pairs]
    expected = BLEU(tokenize="zh", smooth_method="none", effective_order=True).corpus_score(questions, [references])
    assert 100 * compute_corpus_scores(questions, references)["bleu_4"] == pytest.approx(expected.score, abs=1e-6)


def assert_matches_latin_bleu(questions, references):
    """Compare with sacreBLEU's counts over runs of `\\w`, bit for bit."""
    hypotheses = [" ".join([*re.findall(r"\w+", text.lower()), "?"]) for text in questions]
    targets = [" ".join([*re.findall(r"\w+", text.lower()), "?"]) for text in references]
    expected = BLEU(tokenize="none", force=True).corpus_score(hypotheses, [targets])
    brevity_penalty = np.exp(min(1 - expected.ref_len / expected.sys_len, 0))
    precisions = np.array(expected.counts) / np.maximum(expected.totals, 1)
    scores = compute_corpus_scores(questions, references)
    for order in range(1, 5):
        assert scores[f"bleu_{order}"] == brevity_penalty * precisions[:order].prod() ** (1 / order)
    assert scores == compute_corpus_scores(hypotheses, targets)


@given(st.lists(st.text(), min_size=5, max_size=5), st.text())
def test_english_corpus_with_foreign_names_uses_latin_tokenization(suffixes, name):
    references = ["Who wrote 進撃の巨人" + name, "Where is İzmir", "Is Pele\u0301 5½ ft", "Who is he", "Why"]
    assert_matches_latin_bleu(list(map(str.__add__, references, suffixes)), references)


def test_simplequestions_uses_latin_tokenization(shared_data_directory):
    lines = (shared_data_directory / "simplequestions" / "annotated_fb_data_test.txt").read_text("utf-8").splitlines()
    references = [line.split("\t")[-1] for line in lines if not line.isascii()]
    assert select_tokenization(references) == "latin"
    assert_matches_latin_bleu([text.replace("what", "which") for text in references], references)


@pytest.mark.skipif(not shutil.which("java"), reason="METEOR needs Java")
def test_meteor_matches_characters_and_whole_words():
    references = ["北京在哪里", "काल माली"]
    exact_scores, partial_scores = compute_meteor([references, ["北京在何处", "कील मेला"]], references)
    assert exact_scores[0] == pytest.approx(1)
    # Precision and recall are 5/9, in 3 chunks. The language-independent parameters are beta 1.4 and gamma 0.7.
    assert partial_scores[0] == pytest.approx(5 / 9 * (1 - 0.7 * (3 / 5) ** 1.4))


def train_template_model(directory, pattern, names):
    triples = [(name, "r", f"{names[0]}{index}") for index, name in enumerate(names)]
    rows = [
        {"question": pattern.format(head), "topic": head, "path": "r", "answers": tail} for head, _, tail in triples
    ]
    return kg.train_qg(rows, kb=triples, test=rows, model="template", out=directory / "run"), rows


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("{}位于哪一个国家\uff1f", ["甲城", "乙城", "丙城"]),
        ("{}駅はどの国にありますか\uff1f", ["東京", "大阪", "京都"]),
        ("{} อยู่ในประเทศอะไร", ["ปารีส", "ลำปาง", "โตเกียว"]),
        ("{} किस देश में है?", ["दिल्ली", "पेरिस", "टोक्यो"]),
        ("{} 어디?", ["서울", "파리", "도쿄"]),
    ],
)
def test_template_model_scores_one_and_reports_multilingual_tokenization(tmp_path, pattern, names):
    run, _ = train_template_model(tmp_path, pattern, names)
    summary = run.results["test"]
    assert (summary["metrics"]["bleu_4"], summary["metrics"]["rouge_l"]) == pytest.approx((1, 1))
    assert summary["variety"]["model"] == summary["variety"]["references"]
    assert summary["variety"]["model"]["self_bleu"] == summary["variety"]["model"]["near_identical"] == 1
    assert summary["tokenization"] == "multilingual"
    assert "or characters in scripts without spaces" in build_report_notes(summary)[0]


def test_diversity_metrics_find_topics_and_answers_in_unspaced_text(tmp_path):
    run, rows = train_template_model(tmp_path, "{} อยู่ที่ไหน", ["ปารีส", "ลำปาง"])
    diversity = run.evaluate(rows, score=["ปารีสอยู่ไหน", "ลำปางอยู่ปารีส1"]).variety["model"]
    assert diversity["gives_away"] == 0.5
    assert diversity["distinct_1"] == pytest.approx(11 / 14)  # <e> อ ยู่ ไ ห น, and <e> อ ยู่ ป า รี ส 1
