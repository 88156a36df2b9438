"""Pretrained text models, from the Hugging Face Hub or a directory."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from huggingface_hub import constants as hub_constants
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer
from transformers.utils import logging as transformers_logging

from embeddings.utils.errors import InputError
from kg_pipeline.io.errors import wrap_read_errors
from kg_pipeline.io.filesystem import expand_user
from kg_pipeline.utils.ragged import pad_sequences

logger = logging.getLogger(__name__)

_MAX_TOKENS = 128
_NO_WORD = -1  # the word index of a special token, and the padding value
# The keys of a model's config that can make transformers import or download code.
_UNSAFE_CONFIG_KEY = re.compile(r"_.*|.*_implementation.*|auto_map|quantization_config")


class SubwordEncoding(NamedTuple):
    """A tokenized phrase.

    Attributes:
        token_ids: The id of each subword token.
        word_indices: For each token, the index of its word in the phrase, or -1 for a special token.
    """

    token_ids: list[int]
    word_indices: list[int]


class PretrainedModel(nn.Module):
    """A tokenizer and its model. Code that comes with a model is never run.

    Args:
        tokenizer: A transformers tokenizer.
        model: The matching transformers model.
    """

    _auto_class: ClassVar[Any] = AutoModel

    def __init__(self, tokenizer: Any, model: Any) -> None:
        super().__init__()
        self.tokenizer = tokenizer
        self.model = model
        self._config = model.config

    @classmethod
    def from_pretrained(cls, name: str, num_layers: int | None = None) -> Self:
        """Load a model with its pretrained weights.

        Args:
            name: A directory, or the id of a model on the Hub.
            num_layers: How many of the lowest layers to keep, or None for all.

        Returns:
            The model, in float32 on the CPU.

        Raises:
            InputError: If it cannot be found, downloaded or read.
        """
        local_path = expand_user(name)
        source = local_path if local_path.exists() else name
        try:
            with _suppress_transformers_warnings():
                config = AutoConfig.from_pretrained(source, trust_remote_code=False)
                cls._adapt_config(config, num_layers)
                model, loading_info = cls._auto_class.from_pretrained(
                    source,
                    config=config,
                    dtype="float32",
                    output_loading_info=True,
                    trust_remote_code=False,
                    use_kernels=False,  # on a GPU, it would download code from the Hub to replace layers
                )
            missing_keys = [key for key in loading_info["missing_keys"] if not key.startswith("pooler.")]
            if missing_keys:
                logger.warning(
                    f"{name} lacks {len(missing_keys):,} of its weights, such as {min(missing_keys)}. "
                    "They are initialized randomly."
                )
            return cls(AutoTokenizer.from_pretrained(source, trust_remote_code=False), model)
        except (OSError, ValueError, SafetensorError, UnpicklingError) as error:
            raise InputError(
                f"The model {name!r} cannot be loaded ({str(error).splitlines()[0]}). "
                "Check its name and the connection, or give a directory that holds it."
            ) from error

    @classmethod
    def from_saved_config(cls, directory: Path) -> Self:
        """Build a model without network access.

        Args:
            directory: What `save_config_and_tokenizer` wrote. It may be untrusted.

        Returns:
            The model with random weights, for stored ones to be loaded into.

        Raises:
            CorruptFileError: If the config or the tokenizer is missing or invalid.
        """
        with wrap_read_errors(directory), _disable_hub_access():
            config_values = json.loads((directory / "config.json").read_bytes(), object_hook=_remove_unsafe_keys)
            config = AutoConfig.for_model(**config_values)
            tokenizer = AutoTokenizer.from_pretrained(directory, config=config, trust_remote_code=False)
            # Require these files, as transformers silently builds a tokenizer with an empty vocabulary without them.
            (directory / "tokenizer_config.json").stat()
            if tokenizer.is_fast:
                (directory / "tokenizer.json").stat()
            return cls(tokenizer, cls._auto_class.from_config(config, trust_remote_code=False))

    def save_config_and_tokenizer(self, directory: Path) -> None:
        """Write everything but the weights.

        Args:
            directory: The destination, which is created.
        """
        self._config.save_pretrained(directory)
        self.tokenizer.save_pretrained(directory)

    @staticmethod
    def _adapt_config(config: Any, num_layers: int | None) -> None:
        """Modify a pretrained config in place before its model is built."""
        if num_layers:
            config.num_hidden_layers = min(config.num_hidden_layers, num_layers)
            if getattr(config, "layer_types", None):
                config.layer_types = config.layer_types[:num_layers]


class PretrainedT5(PretrainedModel):
    """A T5 encoder-decoder with all its layers, and without dropout."""

    _auto_class = AutoModelForSeq2SeqLM

    @staticmethod
    def _adapt_config(config: Any, num_layers: int | None) -> None:
        if config.model_type != "t5":
            raise ValueError(f"it is a {config.model_type}, not a T5")
        config.dropout_rate = 0.0  # dropout is slow on a CPU, and a few epochs do not overfit


class PretrainedEncoder(PretrainedModel):
    """A text encoder, or the encoder of an encoder-decoder, with frozen token embeddings.

    Attributes:
        dim: The size of its hidden states.
    """

    def __init__(self, tokenizer: Any, model: Any) -> None:
        super().__init__(tokenizer, model)
        self.tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
        self.dim = int(model.config.hidden_size)
        self.model = model.get_encoder() if model.config.is_encoder_decoder else model
        # These are about half of the weights, and the training data covers few of their tokens.
        self.model.get_input_embeddings().requires_grad_(False)

    def forward(self, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Encode texts, truncating long ones.

        Args:
            texts: A batch of texts.

        Returns:
            Hidden states of shape (num_texts, num_tokens, dim), and a Boolean mask of shape (num_texts, num_tokens)
            that is False for padding.
        """
        batch = self.tokenizer(
            list(texts),
            padding=True,
            padding_side="right",
            truncation=True,
            max_length=_MAX_TOKENS,
            return_tensors="pt",
        ).to(self.model.device)
        states = self.model(input_ids=batch["input_ids"], attention_mask=batch["attention_mask"]).last_hidden_state
        return states, batch["attention_mask"].bool()

    def tokenize_phrases(self, phrases: Sequence[Sequence[str]]) -> list[SubwordEncoding]:
        """Split words into subword tokens, truncating long phrases.

        Args:
            phrases: The words of each phrase.

        Returns:
            The encoding of each phrase.
        """
        word_lists = [list(phrase) for phrase in phrases]
        batch = self.tokenizer(word_lists, is_split_into_words=True, truncation=True, max_length=_MAX_TOKENS)
        encodings = []
        for encoding in batch.encodings:
            word_indices = [_NO_WORD if index is None else index for index in encoding.word_ids]
            encodings.append(SubwordEncoding(encoding.ids, word_indices))
        return encodings

    def compute_word_states(self, encodings: Sequence[SubwordEncoding], word_counts: np.ndarray) -> Tensor:
        """Encode phrases, and average the hidden states of each word's tokens.

        Args:
            encodings: Results of `tokenize_phrases`.
            word_counts: The integer number of words in each phrase, of shape (num_phrases,).

        Returns:
            Float32 states of shape (word_counts.sum(), dim), phrase after phrase. A word without tokens has zeros.
        """
        device = self.model.device
        token_ids = torch.from_numpy(pad_sequences([encoding.token_ids for encoding in encodings], -1)).to(device)
        is_token = token_ids >= 0
        input_ids = token_ids.masked_fill(~is_token, self.tokenizer.pad_token_id)
        token_states = self.model(input_ids=input_ids, attention_mask=is_token).last_hidden_state.flatten(0, 1).float()

        # Special tokens and padding are summed into one extra row, which is dropped.
        num_words = word_counts.sum()
        word_offsets = word_counts.cumsum() - word_counts
        word_indices = pad_sequences([encoding.word_indices for encoding in encodings], _NO_WORD)
        output_indices = np.where(word_indices == _NO_WORD, num_words, word_indices + word_offsets[:, None])
        output_rows = torch.from_numpy(output_indices.ravel()).to(device)
        state_sums = token_states.new_zeros(num_words + 1, self.dim).index_add_(0, output_rows, token_states)
        token_counts = output_rows.bincount(minlength=len(state_sums)).clamp(min=1)
        return (state_sums / token_counts[:, None])[:-1]


def _remove_unsafe_keys(config_values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config_values.items() if not _UNSAFE_CONFIG_KEY.fullmatch(key)}


@contextmanager
def _disable_hub_access() -> Iterator[None]:
    """Go offline: a config can name other models, which transformers downloads regardless of `local_files_only`."""
    was_offline = hub_constants.HF_HUB_OFFLINE
    hub_constants.HF_HUB_OFFLINE = True
    try:
        yield
    finally:
        hub_constants.HF_HUB_OFFLINE = was_offline


@contextmanager
def _suppress_transformers_warnings() -> Iterator[None]:
    """Keep transformers from listing every weight of the layers and heads that are not loaded."""
    previous_verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(previous_verbosity)
