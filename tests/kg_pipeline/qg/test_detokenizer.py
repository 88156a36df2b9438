import pytest

import kg_pipeline as kg
from kg_pipeline.io.file_names import VOCABULARY_FILE
from kg_pipeline.qg.data.vocabulary import Vocabulary
from kg_pipeline.qg.decoding.detokenizer import Detokenizer
from kg_pipeline.qg.generation.template_table import TemplateTable
from kg_pipeline.qg.serialization import Lexicon, load_lexicon, save_lexicon
from kg_pipeline.questions.mentions import tokenize_texts

CAPITALS = {"東京": "日本", "北京": "中国", "平壌": "朝鮮", "台北": "台湾", "倫敦": "英国", "巴里": "仏国"}


@pytest.mark.parametrize(
    "text", ["Où est l'auteur de X?", "Which TV show isn't X's, and why?", "Name a well-known X.", "X的作者是谁\uff1f"]
)
def test_detokenize_restores_training_question(text):
    template = tuple("<e>" if token == "x" else token for token in tokenize_texts([text])[0].tokens)
    assert Detokenizer.from_questions([text], ["X"], set(template)).detokenize(template, "X") == text


@pytest.mark.parametrize("pattern", ["{}はどの国の首都ですか\uff1f", "どこが{}を首都とする国ですか\uff1f"])
def test_generate_adds_no_spaces_or_topic_mask_to_japanese(pattern, tmp_path):
    triples = [(city, "capital_of", country) for city, country in CAPITALS.items()]
    examples = [{"question": pattern.format(city), "topic": city, "answers": [country]} for city, _, country in triples]
    run = kg.train_qg(examples, kb=triples, model="template", out=tmp_path / "run")
    assert run.generate(topics="東京")["question"][0] == pattern.format("東京")


def test_from_questions_excludes_topic_mask_from_adjacent_word():
    vocabulary = {"\u110b\u1173\u11ab", "はと\u3099の"}
    detokenizer = Detokenizer.from_questions(["서울은 어디", "東京はどの国"], ["서울", "東京"], vocabulary)
    assert sorted(detokenizer.surface_forms.values()) == ["はどの", "은"]


def test_load_lexicon_removes_topic_mask_from_stored_surface_form(tmp_path):
    lexicon = Lexicon(TemplateTable({}), Detokenizer({"は": "_は"}), Vocabulary.from_corpus([], [], 10))
    save_lexicon(tmp_path / VOCABULARY_FILE, lexicon)
    assert load_lexicon(tmp_path).detokenizer.detokenize(("<e>", "は", "何"), "東京") == "東京は何\uff1f"
