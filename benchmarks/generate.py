"""Generate an FB2M-shaped graph: FB2M's size and degree skew, with planted structure. It is not FB2M.

Entities are grouped into topics, and each topic has one small community of every type. A relation covers a range of
topics. It links heads of some types to a community of its tail type, in the head's topic or in a hub topic, and samples
the tail there by popularity. So a held-out triple can be predicted from the others.
"""

import argparse
import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

SHAPES = {  # entities, relations, triples
    "fb2m": (1_963_130, 6_701, 14_174_246),
    "fb5m": (4_904_397, 7_523, 22_441_880),
}
MIN_SCALE = 0.001
NUM_TYPES = 8
COMMUNITY_SIZE = 32
TOPIC_SIZE = NUM_TYPES * COMMUNITY_SIZE
NOISE_PROBABILITY = 0.05  # that a tail is sampled from all entities
HUB_PROBABILITY = 0.3
ONE_TO_ONE, ONE_TO_MANY, MANY_TO_ONE, MANY_TO_MANY = range(4)
CATEGORY_PROBABILITIES = [0.1, 0.2, 0.4, 0.3]
ID_PREFIX = "www.freebase.com"


@dataclass(frozen=True)
class RelationSchema:
    """Arrays of shape (num_relations,). The first `NUM_TYPES` relations give every entity a triple.

    Attributes:
        frequencies: The fraction of all triples.
        categories: `ONE_TO_ONE`, `ONE_TO_MANY`, `MANY_TO_ONE` or `MANY_TO_MANY`.
        first_head_types: The first of the heads' consecutive types.
        head_type_counts: The number of those types.
        tail_types: The tails' type.
        first_topics: The first of the heads' consecutive topics.
        topic_counts: The number of those topics.
        topics_per_hub: The number of consecutive topics that share their tails.
    """

    frequencies: np.ndarray
    categories: np.ndarray
    first_head_types: np.ndarray
    head_type_counts: np.ndarray
    tail_types: np.ndarray
    first_topics: np.ndarray
    topic_counts: np.ndarray
    topics_per_hub: np.ndarray


def generate_triples(scale: float = 1.0, seed: int = 0, shape: str = "fb2m") -> pl.DataFrame:
    """Generate a graph.

    Args:
        scale: The factor of the numbers of entities and triples. That of relations is its square root.
        seed: The random seed.
        shape: A key of `SHAPES`.

    Returns:
        Distinct triples in the columns `head`, `relation` and `tail`.
    """
    if scale < MIN_SCALE:
        raise ValueError(f"scale must be at least {MIN_SCALE}, got {scale}.")
    num_entities, num_relations, num_triples = map(round, np.multiply(SHAPES[shape], [scale, scale**0.5, scale]))
    rng = np.random.default_rng(seed)
    schema = _sample_schema(rng, num_relations, math.ceil(num_entities / TOPIC_SIZE), num_triples)
    entity_uniforms = rng.random(num_entities)

    all_entities = np.arange(num_entities)
    all_relations = np.arange(num_relations)
    heads = np.concatenate([all_entities, _sample_heads(rng, schema, all_relations, num_entities)])
    relations = np.concatenate([all_entities % TOPIC_SIZE // COMMUNITY_SIZE, all_relations])
    keys = _sample_triple_keys(rng, schema, heads, relations, entity_uniforms).unique(maintain_order=True)
    while len(keys) < num_triples:
        relations = rng.choice(num_relations, num_triples // 3, p=schema.frequencies)
        heads = _sample_heads(rng, schema, relations, num_entities)
        new_keys = _sample_triple_keys(rng, schema, heads, relations, entity_uniforms)
        keys = keys.append(new_keys).unique(maintain_order=True).head(num_triples)

    heads, relations, tails = np.unravel_index(keys.sort().to_numpy(), (num_entities, num_relations, num_entities))
    entity_ids = _sample_entity_ids(rng, num_entities)
    relation_ids = pl.Series([_format_relation_id(relation) for relation in range(num_relations)])
    return pl.DataFrame({"head": entity_ids[heads], "relation": relation_ids[relations], "tail": entity_ids[tails]})


def write_triples(triples: pl.DataFrame, path: Path, *, grouped: bool = True) -> None:
    """Write a graph as text.

    Args:
        triples: The result of `generate_triples`.
        path: The output file.
        grouped: Whether a line lists all tails of a head and relation, as in FB2M, instead of one triple.
    """
    rows = triples.lazy()
    if grouped:
        rows = rows.group_by("head", "relation", maintain_order=True).agg("tail")
        rows = rows.with_columns(pl.col("tail").list.join(" "))
    rows.sink_csv(path, separator="\t", include_header=False, quote_style="never", mkdir=True)


def build_parser(description: str | None) -> argparse.ArgumentParser:
    """Build a parser with `description` and the options of a script that generates a graph."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    return parser


def _sample_schema(rng: np.random.Generator, num_relations: int, num_topics: int, num_triples: int) -> RelationSchema:
    ranks = np.arange(num_relations)
    frequencies = np.exp(-5 * ranks / num_relations) / (ranks + 10)  # Zipf's law, with a tail of very rare relations
    frequencies /= frequencies.sum()
    categories = rng.choice(len(CATEGORY_PROBABILITIES), num_relations, p=CATEGORY_PROBABILITIES)
    categories[:NUM_TYPES] = MANY_TO_ONE
    first_head_types = np.where(ranks < NUM_TYPES, ranks, rng.integers(NUM_TYPES, size=num_relations))
    head_counts = frequencies * num_triples * np.where(categories == MANY_TO_MANY, 0.5, 2)
    head_type_counts = np.clip(np.ceil(head_counts / (num_topics * COMMUNITY_SIZE)), 1, NUM_TYPES).astype(int)
    head_type_counts[:NUM_TYPES] = 1
    has_hubs = (categories != ONE_TO_ONE) & (rng.random(num_relations) < HUB_PROBABILITY)
    return RelationSchema(
        frequencies=frequencies,
        categories=categories,
        first_head_types=first_head_types,
        head_type_counts=head_type_counts,
        tail_types=(first_head_types + rng.integers(1, NUM_TYPES, num_relations)) % NUM_TYPES,
        first_topics=rng.integers(num_topics, size=num_relations),
        topic_counts=np.clip(np.ceil(head_counts / (head_type_counts * COMMUNITY_SIZE)), 1, num_topics).astype(int),
        topics_per_hub=np.where(has_hubs, 8 ** rng.integers(1, 5, num_relations), 1),
    )


def _to_zipf_member(uniforms: np.ndarray) -> np.ndarray:
    """Map uniform samples to indices in a community, distributed by Zipf's law."""
    return ((COMMUNITY_SIZE + 1) ** uniforms).astype(int) - 1


def _sample_heads(
    rng: np.random.Generator, schema: RelationSchema, relations: np.ndarray, num_entities: int
) -> np.ndarray:
    num_topics = math.ceil(num_entities / TOPIC_SIZE)
    topics = (schema.first_topics[relations] + rng.integers(schema.topic_counts[relations])) % num_topics
    types = (schema.first_head_types[relations] + rng.integers(schema.head_type_counts[relations])) % NUM_TYPES
    uniforms = rng.random(len(relations))
    is_many_to_many = schema.categories[relations] == MANY_TO_MANY
    members = np.where(is_many_to_many, _to_zipf_member(uniforms), uniforms * COMMUNITY_SIZE).astype(int)
    return (topics * TOPIC_SIZE + types * COMMUNITY_SIZE + members) % num_entities


def _sample_triple_keys(
    rng: np.random.Generator,
    schema: RelationSchema,
    heads: np.ndarray,
    relations: np.ndarray,
    entity_uniforms: np.ndarray,
) -> pl.Series:
    """Sample a tail for each head, and pack each triple into one integer."""
    num_entities = len(entity_uniforms)
    categories = schema.categories[relations]
    # Except in N-N relations, the sample is a hash of head and relation, so that a head has one tail.
    hashed_uniforms = entity_uniforms[(heads + 7919 * relations) % num_entities]
    uniforms = np.where(categories == MANY_TO_MANY, rng.random(len(heads)), hashed_uniforms)

    topics_per_hub = schema.topics_per_hub[relations]
    topics = heads // TOPIC_SIZE // topics_per_hub * topics_per_hub
    zipf_members = _to_zipf_member((uniforms - NOISE_PROBABILITY) / (1 - NOISE_PROBABILITY))
    zipf_offsets = schema.tail_types[relations] * COMMUNITY_SIZE + zipf_members
    type_shifts = (schema.tail_types - schema.first_head_types)[relations]
    one_to_one_offsets = (heads + type_shifts * COMMUNITY_SIZE) % TOPIC_SIZE
    tails = (topics * TOPIC_SIZE + np.where(categories == ONE_TO_ONE, one_to_one_offsets, zipf_offsets)) % num_entities
    noise_tails = (uniforms / NOISE_PROBABILITY * num_entities).astype(int)
    tails = np.where(uniforms < NOISE_PROBABILITY, noise_tails, tails)

    heads, tails = np.where(categories == ONE_TO_MANY, (tails, heads), (heads, tails))
    shape = (num_entities, len(schema.categories), num_entities)
    return pl.Series(np.ravel_multi_index((heads, relations, tails), shape))


def _sample_entity_ids(rng: np.random.Generator, num_entities: int) -> pl.Series:
    """Sample Freebase MIDs of six base-32 digits, so that their order is independent of the structure."""
    alphabet = np.frombuffer(b"0123456789bcdfghjklmnpqrstvwxyz_", "S1")
    numbers = rng.choice(32**6, num_entities, replace=False)
    digits = numbers[:, None] >> np.arange(0, 30, 5) & 31
    return f"{ID_PREFIX}/m/0" + pl.Series(alphabet[digits].view("S6").ravel()).cast(pl.String)


def _format_relation_id(relation: int) -> str:
    return f"{ID_PREFIX}/domain_{relation % 80}/type_{relation % 1200}/property_{relation}"


def main() -> None:
    parser = build_parser(__doc__)
    parser.add_argument("out", type=Path, help="the file to write, in FB2M's grouped format")
    parser.add_argument("--flat", type=Path, help="also write one triple a line, as PyKEEN's loader needs")
    parser.add_argument("--shape", choices=SHAPES, default="fb2m")
    arguments = parser.parse_args()
    triples = generate_triples(arguments.scale, arguments.seed, arguments.shape)
    write_triples(triples, arguments.out)
    if arguments.flat:
        write_triples(triples, arguments.flat, grouped=False)


if __name__ == "__main__":
    main()
