"""Preparation of a new run: its lexicon, its vectors, its pretrained models and its data-dependent settings."""

from collections.abc import Callable
from itertools import chain
from os import PathLike
from pathlib import Path

from embeddings.utils.errors import InputError
from kg_pipeline.io.arrays import save_arrays
from kg_pipeline.io.file_names import (
    DECODER_DIRECTORY,
    ENCODER_DIRECTORY,
    GRAPH_VECTORS_FILE,
    VOCABULARY_FILE,
    WORD_VECTORS_FILE,
)
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kge.run import EmbeddingRun
from kg_pipeline.qg import serialization
from kg_pipeline.qg.data.examples import QGExamples
from kg_pipeline.qg.data.graph_context import GraphContext
from kg_pipeline.qg.data.graph_vectors import GraphVectors, build_random_vectors, build_trained_vectors
from kg_pipeline.qg.data.segments import build_segments
from kg_pipeline.qg.data.subwords import SubwordTokenizer
from kg_pipeline.qg.data.vocabulary import Vocabulary
from kg_pipeline.qg.data.word_vectors import load_word_vectors
from kg_pipeline.qg.decoding.detokenizer import Detokenizer
from kg_pipeline.qg.generation.template_table import TemplateTable
from kg_pipeline.qg.settings import QGSettings
from kg_pipeline.runs.run_directory import InputWriters


def prepare_run_files(
    settings: QGSettings,
    train_examples: QGExamples,
    kb: KnowledgeBase,
    embedding_run: EmbeddingRun | None,
    word_vectors: str | PathLike[str] | None,
) -> tuple[QGSettings, InputWriters]:
    """Load and validate everything that a model is built from, without writing anything.

    Args:
        settings: The user's settings.
        train_examples: A result of `QGExamples.filter_trainable`.
        kb: The training graph.
        embedding_run: The source of trained graph vectors, if any.
        word_vectors: A GloVe or word2vec file, if any.

    Returns:
        The settings with `word_dim`, `batch_size` and `epochs` resolved, and for each file name in the run directory
        a function that writes it.

    Raises:
        InputError: If a pretrained model or `word_vectors` cannot be loaded, or the model cannot use word vectors.
    """
    writers: dict[str, Callable[[Path], object]] = {}
    resolved_values = {}
    if settings.decoder:
        from kg_pipeline.text_models.pretrained import PretrainedT5  # transformers takes seconds to import

        t5 = PretrainedT5.from_pretrained(settings.decoder)
        vocabulary = SubwordTokenizer(t5.tokenizer).build_vocabulary(train_examples.templates, settings.vocabulary)
        writers[DECODER_DIRECTORY] = t5.save_config_and_tokenizer
    else:
        vocabulary = _build_word_vocabulary(settings, train_examples, kb)
    lexicon = _build_lexicon(train_examples, vocabulary)
    writers[VOCABULARY_FILE] = lambda path: serialization.save_lexicon(path, lexicon)
    if graph_vectors := build_graph_vectors(settings, kb, embedding_run):
        writers[GRAPH_VECTORS_FILE] = lambda path: save_arrays(path, graph_vectors)
    if word_vectors is not None:
        if not settings.is_neural or settings.decoder:
            raise InputError(f"The model {settings.model} trains no word embedding. Omit word_vectors.")
        word_embeddings = load_word_vectors(word_vectors, vocabulary.tokens)
        writers[WORD_VECTORS_FILE] = lambda path: save_arrays(path, {"words": word_embeddings})
        resolved_values["word_dim"] = word_embeddings.shape[1]
    if settings.encoder:
        from kg_pipeline.text_models.pretrained import PretrainedEncoder

        encoder = PretrainedEncoder.from_pretrained(settings.encoder, settings.encoder_layers)
        writers[ENCODER_DIRECTORY] = lambda path: serialization.save_encoder(path, encoder)
    if settings.is_neural:
        resolved_values |= settings.compute_schedule(len(train_examples))
    return QGSettings.parse(dict(settings) | resolved_values), writers


def build_graph_vectors(
    settings: QGSettings, kb: KnowledgeBase, embedding_run: EmbeddingRun | None
) -> GraphVectors | None:
    """Build the graph encoder's input vectors.

    Args:
        settings: `vectors` selects the kind, and `seed` determines random ones.
        kb: The training graph.
        embedding_run: The source of trained vectors, or of the dimension of random ones.

    Returns:
        The vectors, or None if the run uses none.
    """
    if settings.vectors == "random":
        return build_random_vectors(kb, embedding_run, settings.seed)
    if settings.vectors == "trained" and embedding_run:
        return build_trained_vectors(kb, embedding_run)
    return None


def _build_word_vocabulary(settings: QGSettings, examples: QGExamples, kb: KnowledgeBase) -> Vocabulary:
    """Include source words only if the network trains an embedding for them."""
    if settings.encoder or settings.model == "enc-dec" or not settings.is_neural:
        return Vocabulary.from_corpus(examples.templates, [], settings.vocabulary)
    segments = build_segments(examples.triples, GraphContext(kb), include_types=True)
    return Vocabulary.from_corpus(examples.templates, chain.from_iterable(segments), settings.vocabulary)


def _build_lexicon(examples: QGExamples, vocabulary: Vocabulary) -> serialization.Lexicon:
    table = TemplateTable.from_examples(examples.triples.directed_relations.tolist(), examples.templates)
    template_tokens = set(chain.from_iterable(examples.templates))
    detokenizer = Detokenizer.from_questions(examples.texts, examples.triples.topic_names, template_tokens)
    return serialization.Lexicon(table, detokenizer, vocabulary)
