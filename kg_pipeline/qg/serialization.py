"""The files of a run directory, besides the weights, that make it self-contained."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from kg_pipeline.io.arrays import load_arrays
from kg_pipeline.io.errors import wrap_read_errors
from kg_pipeline.io.file_names import (
    DECODER_DIRECTORY,
    ENCODER_DIRECTORY,
    GRAPH_VECTORS_FILE,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
)
from kg_pipeline.io.json_files import load_json, save_json
from kg_pipeline.io.migrations import migrate_qg_vocabulary
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qg.data.graph_context import GraphContext
from kg_pipeline.qg.data.graph_vectors import GraphVectors
from kg_pipeline.qg.data.vocabulary import Vocabulary
from kg_pipeline.qg.decoding.detokenizer import Detokenizer
from kg_pipeline.qg.generation.generator import QuestionGenerator
from kg_pipeline.qg.generation.template_table import TemplateTable
from kg_pipeline.qg.settings import QGSettings
from kg_pipeline.runs.run_directory import RunDirectory

# torch and transformers each take seconds to import, so functions import them only for the models that need them.
if TYPE_CHECKING:
    from kg_pipeline.text_models.pretrained import PretrainedEncoder

RUN_KIND = "qg"


class Lexicon(NamedTuple):
    """The statistics of the training questions that `VOCABULARY_FILE` stores.

    Attributes:
        table: The templates of each relation.
        detokenizer: The surface forms of their tokens.
        vocabulary: The network's tokens.
    """

    table: TemplateTable
    detokenizer: Detokenizer
    vocabulary: Vocabulary


def save_lexicon(path: Path, lexicon: Lexicon) -> None:
    """Write a lexicon as JSON.

    Args:
        path: The `VOCABULARY_FILE` of a run.
        lexicon: The content.
    """
    table, detokenizer, vocabulary = lexicon
    templates = {}
    for directed_relation, counts in table.template_counts.items():
        templates[str(directed_relation)] = {" ".join(template): count for template, count in counts.items()}
    content = {
        "templates": templates,
        "spelling": {"forms": detokenizer.surface_forms, "joints": detokenizer.separators},
        "vocabulary": {"words": vocabulary.tokens, "written": vocabulary.target_vocab_size},
    }
    save_json(path, content)


def load_lexicon(run_directory: Path) -> Lexicon:
    """Read a run's `VOCABULARY_FILE`.

    Args:
        run_directory: The run.

    Returns:
        The lexicon.

    Raises:
        CorruptFileError: If the file is missing or malformed.
    """
    path = run_directory / VOCABULARY_FILE
    with wrap_read_errors(path):
        content = migrate_qg_vocabulary(load_json(path))
        template_counts = {}
        for directed_relation, counts in content["templates"].items():
            template_counts[int(directed_relation)] = {tuple(text.split(" ")): count for text, count in counts.items()}
        return Lexicon(
            TemplateTable(template_counts),
            Detokenizer(surface_forms=content["spelling"]["forms"], separators=content["spelling"]["joints"]),
            Vocabulary(tokens=content["vocabulary"]["words"], target_vocab_size=content["vocabulary"]["written"]),
        )


def save_encoder(directory: Path, encoder: "PretrainedEncoder") -> None:
    """Write the configuration, tokenizer and weights of the frozen encoder.

    Args:
        directory: The `ENCODER_DIRECTORY` of a run.
        encoder: The encoder, without its unused layers.
    """
    from kg_pipeline.text_models.weights import save_weights

    encoder.save_config_and_tokenizer(directory)
    save_weights(encoder, directory / WEIGHTS_FILE)


def load_graph_vectors(run_directory: Path, settings: QGSettings, kb: KnowledgeBase) -> GraphVectors | None:
    """Read the graph encoder's input vectors.

    Args:
        run_directory: The run.
        settings: Its settings.
        kb: Its graph.

    Returns:
        The vectors, or None if the run uses none.

    Raises:
        CorruptFileError: If the file is malformed or does not match `kb`.
    """
    if settings.vectors == "none":
        return None
    path = run_directory / GRAPH_VECTORS_FILE
    with wrap_read_errors(path):
        vectors = load_arrays(path)
        if vectors["entities"].shape[:-1] != (kb.num_entities,) or vectors["relations"].ndim != 2:
            raise ValueError("it does not match its run's graph")
    return vectors


def load_generator(run_directory: Path, settings: QGSettings, kb: KnowledgeBase, is_trained: bool) -> QuestionGenerator:
    """Assemble the generator of a run.

    Args:
        run_directory: The run.
        settings: Its settings, with the device to load onto.
        kb: Its graph.
        is_trained: Whether to load the final weights. Otherwise the network is ready for training to start or resume.

    Returns:
        The generator, with the default word bonuses.

    Raises:
        CorruptFileError: If a file is malformed.
    """
    table, detokenizer, vocabulary = load_lexicon(run_directory)
    generator = QuestionGenerator(settings, GraphContext(kb), table, detokenizer)
    if not settings.is_neural:
        return generator

    from kg_pipeline.qg.generation.neural_model import NeuralModel
    from kg_pipeline.qg.models.spec import NetworkSpec
    from kg_pipeline.text_models.seeding import fork_seeded_rng
    from kg_pipeline.text_models.weights import load_weights

    vectors = load_graph_vectors(run_directory, settings, kb)
    encoder = None
    t5 = None
    # `from_saved_config` draws weights that are then overwritten, which must not advance torch's global generator.
    with fork_seeded_rng(np.random.default_rng(0)):
        if settings.encoder:
            from kg_pipeline.text_models.pretrained import PretrainedEncoder

            encoder = PretrainedEncoder.from_saved_config(run_directory / ENCODER_DIRECTORY)
            load_weights(encoder, run_directory / ENCODER_DIRECTORY / WEIGHTS_FILE)
        if settings.decoder:
            from kg_pipeline.text_models.pretrained import PretrainedT5

            if is_trained or RunDirectory(run_directory).find_last_checkpoint():
                t5 = PretrainedT5.from_saved_config(run_directory / DECODER_DIRECTORY)
            else:
                t5 = PretrainedT5.from_pretrained(settings.decoder)
    model = NeuralModel(NetworkSpec(settings, vocabulary, kb.num_relations, vectors, encoder, t5))
    if is_trained:
        load_weights(model.network, run_directory / WEIGHTS_FILE)
    return replace(generator, model=model)
