from kg_pipeline.io.file_names import VOCABULARY_FILE
from kg_pipeline.qg.data.vocabulary import Vocabulary
from kg_pipeline.qg.decoding.detokenizer import Detokenizer
from kg_pipeline.qg.generation.template_table import TemplateTable
from kg_pipeline.qg.serialization import Lexicon, load_lexicon, save_lexicon


def test_template_table_ranks_by_overlap_instead_of_frequency_and_round_trips(tmp_path):
    templates = [("define", "<e>")] * 2
    templates += [("what", "is", "the", noun, "of", "<e>") for noun in ("genre", "style", "kind")]
    table = TemplateTable.from_examples([0] * len(templates), templates)
    assert table.get_ranked_templates(0)[-1] == ("define", "<e>")
    save_lexicon(tmp_path / VOCABULARY_FILE, Lexicon(table, Detokenizer(), Vocabulary.from_corpus([], [], 10)))
    assert load_lexicon(tmp_path).table.get_ranked_templates(0) == table.get_ranked_templates(0)
