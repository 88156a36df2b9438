"""Contextual word representations from a frozen pretrained encoder."""

import hashlib
import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from embeddings.utils.progress import create_progress_bar
from kg_pipeline.io.cache import build_arrays_with_cache
from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.utils.chunking import split_into_chunks
from kg_pipeline.utils.ragged import gather_ragged_indices

if TYPE_CHECKING:
    from kg_pipeline.text_models.pretrained import PretrainedEncoder

_BATCH_SIZE = 256
_STATE_DTYPE = np.dtype(np.float16)


def compute_word_states(encoder: "PretrainedEncoder", phrases: Sequence[Tokens]) -> np.ndarray:
    """Encode each phrase separately, and average the subword states of each word.

    Args:
        encoder: The frozen encoder.
        phrases: Word sequences, which may be empty.

    Returns:
        Float16 states of shape (num_words, encoder.dim), concatenated in the order of `phrases`.
    """
    offsets = np.cumsum([0, *map(len, phrases)])
    states = np.zeros((offsets[-1], encoder.dim), _STATE_DTYPE)
    nonempty_indices = np.flatnonzero(np.diff(offsets))
    if not len(nonempty_indices):
        return states
    encodings = encoder.tokenize_phrases([phrases[index] for index in nonempty_indices.tolist()])
    length_order = np.argsort([len(token_ids) for token_ids, _ in encodings], kind="stable")
    with torch.inference_mode(), create_progress_bar("Encoding names", len(encodings), "name") as progress_bar:
        for batch in split_into_chunks(length_order, _BATCH_SIZE):
            word_indices, lengths = gather_ragged_indices(offsets, nonempty_indices[batch])
            batch_states = encoder.compute_word_states([encodings[index] for index in batch], lengths)
            states[word_indices] = batch_states.half().cpu().numpy()
            progress_bar.update(len(batch))
    return states


def compute_cached_word_states(encoder: "PretrainedEncoder", phrases: Sequence[Tokens]) -> np.ndarray:
    """Call `compute_word_states` once for all runs that have the same encoder weights and phrases.

    Args:
        encoder: The frozen encoder.
        phrases: Word sequences, which may be empty.

    Returns:
        The states, memory-mapped from the disk cache if they are large.
    """

    def compute_digest() -> str:
        # Rounding differs between devices, and a CPU run must not depend on what is cached.
        device_type = encoder.model.device.type
        digest = hashlib.sha256(ascii([phrases, device_type, torch.is_autocast_enabled(device_type)]).encode())
        for parameter in encoder.parameters():
            digest.update(parameter.detach().cpu().numpy().data)
        return digest.hexdigest()

    def build_arrays() -> dict[str, np.ndarray]:
        return {"states": compute_word_states(encoder, phrases)}

    byte_count = _STATE_DTYPE.itemsize * encoder.dim * sum(map(len, phrases))
    source_paths = [Path(inspect.getfile(code)) for code in (build_arrays, type(encoder), gather_ragged_indices)]
    return build_arrays_with_cache("word-states", byte_count, compute_digest, build_arrays, source_paths)["states"]
