"""What a graph contributes to a question besides the triple: relation text, entity types and rule templates."""

import re
from functools import cached_property
from itertools import chain, islice

import numpy as np

from embeddings.relation_ids import get_relation, is_inverse, to_directed_relation
from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.kb.relation_names import split_relation_phrases
from kg_pipeline.kb.store import get_relation_triples
from kg_pipeline.qg.data.triples import get_surface_names
from kg_pipeline.qg.rules.rule_templates import build_rule_templates
from kg_pipeline.questions.mentions import Tokens, tokenize_text_groups, tokenize_texts

_TYPE_RELATION_NAMES = {("type",), ("rdf", "type"), ("instance", "of"), ("is", "a"), ("p31",), ("notable", "types")}
_DEFAULT_RELATION_NAME = ("relation",)
_RELATION_CODE = re.compile(r"[a-z]{0,3}\d+")  # matches `p19`, but not `dose1`
_FREEBASE_PHRASE_COUNT = 3  # /domain/type/property
_NO_TYPE_ID = 0
_MAX_TYPE_TOKENS = 3
_MIN_TYPE_AGREEMENT = 0.9  # the fraction of a relation's answers that must have a type for a question to state it
_DATE = re.compile(r"[12]\d{3}(-\d\d-\d\d.*)?")
_DATE_SAMPLE_SIZE = 20  # tails of a relation


class GraphContext:
    """The graph that questions are generated for, and its mapping to the training graph.

    Args:
        kb: The graph that questions are generated for.
        training_kb: The graph that the model was trained on. By default `kb`.

    Attributes:
        kb: The graph that questions are generated for.
        training_relation_ids: For each directed relation of `kb`, its id in the training graph, or -1.
    """

    def __init__(self, kb: KnowledgeBase, training_kb: KnowledgeBase | None = None) -> None:
        self.kb = kb
        self._training_kb = training_kb or kb
        relations = self._training_kb.relation_terms.find_ids(kb.relations["id"]).cast(int).fill_null(-1).to_numpy()
        directed_relations = to_directed_relation(relations[:, None], inverse=np.array([False, True]))
        self.training_relation_ids = np.where(relations[:, None] < 0, -1, directed_relations).ravel()
        self._relation_hops = _tokenize_relations(kb)
        self._is_freebase_relation = [relation_id.startswith("/") for relation_id in kb.relations["id"]]
        self._rule_templates: dict[int, list[Tokens]] = {}

    @cached_property
    def training_entity_indices(self) -> np.ndarray:
        """For each entity of `kb`, its index in the training graph, or -1."""
        if self.kb is self._training_kb:
            return np.arange(self.kb.num_entities)
        indices = self._training_kb.entity_terms.find_ids(self.kb.entities["id"]).cast(int).fill_null(-1).to_numpy()
        # Between graphs with no relation in common, equal entity ids are a coincidence.
        return np.where((self.training_relation_ids >= 0).any(), indices, -1)

    def get_training_relation(self, directed_relation: int) -> int:
        """Map a relation to the training graph.

        Args:
            directed_relation: A directed relation id of `kb`.

        Returns:
            Its id in the training graph, or -1.
        """
        return int(self.training_relation_ids[directed_relation])

    def get_relation_name(self, directed_relation: int) -> Tokens:
        """Look up the words that rules and filters use for a relation.

        Args:
            directed_relation: A directed relation id of `kb`; its direction is ignored.

        Returns:
            Its name, or else the last phrase of each hop of its id, without repeated words.
        """
        *leading_phrases, last_phrase = (hop[-1] for hop in self._relation_hops[get_relation(directed_relation)])
        leading_tokens = [token for token in chain.from_iterable(leading_phrases) if token not in last_phrase]
        return (*leading_tokens, *last_phrase)

    def has_opaque_name(self, directed_relation: int) -> bool:
        """Check whether rules have no words to work with.

        Args:
            directed_relation: A directed relation id of `kb`; its direction is ignored.

        Returns:
            True if it has no name, or only a number or a code such as P19.
        """
        name = self.get_relation_name(directed_relation)
        return name == _DEFAULT_RELATION_NAME or bool(_RELATION_CODE.fullmatch("".join(name)))

    def get_relation_tokens(self, directed_relation: int, separator: Tokens = ()) -> Tokens:
        """Look up the text that represents a relation in a network's input.

        Args:
            directed_relation: A directed relation of `kb`.
            separator: Tokens to insert between phrases.

        Returns:
            The domain, type and property of a Freebase id, or the last phrase of any other id.
        """
        relation = get_relation(directed_relation)
        phrase_count = _FREEBASE_PHRASE_COUNT if self._is_freebase_relation[relation] else 1
        tokens, *other_phrases = self._relation_hops[relation][-1][-phrase_count:]
        for phrase in other_phrases:
            tokens += separator + phrase
        return tokens

    def get_rule_templates(self, directed_relation: int) -> list[Tokens]:
        """Look up the templates that rules derive from a relation's name. They are built at their first use.

        Args:
            directed_relation: A directed relation id of `kb`.

        Returns:
            At least one template, best first.
        """
        if directed_relation not in self._rule_templates:
            tails = self._get_triples(get_relation(directed_relation))[:_DATE_SAMPLE_SIZE, 2]
            self._rule_templates[directed_relation] = build_rule_templates(
                self.get_relation_name(directed_relation),
                is_inverse(directed_relation),
                answer_type=self._infer_answer_type(directed_relation),
                has_date_tails=all(map(_DATE.fullmatch, get_surface_names(self.kb, tails))),
            )
        return self._rule_templates[directed_relation]

    def get_entity_types(self, entities: np.ndarray) -> list[Tokens]:
        """Look up entity types.

        Args:
            entities: Entity indices of shape (num_entities,), with -1 for one that is not in the graph.

        Returns:
            The name of each entity's type, or () if it is unknown.
        """
        type_ids, type_names = self._entity_types
        return [type_names[type_id] for type_id in np.where(entities < 0, _NO_TYPE_ID, type_ids[entities]).tolist()]

    def _infer_answer_type(self, directed_relation: int) -> Tokens:
        """Return the type that nearly all answers of `directed_relation` have, or ()."""
        relation = get_relation(directed_relation)
        if is_inverse(directed_relation) and (head_type := self._get_freebase_head_type(relation)):
            return head_type
        type_ids, type_names = self._entity_types
        answers = self._get_triples(relation)[:, 0 if is_inverse(directed_relation) else 2]
        type_counts = np.bincount(type_ids[answers], minlength=1)
        return type_names[type_counts.argmax()] if type_counts.max() >= _MIN_TYPE_AGREEMENT * type_counts.sum() else ()

    def _get_freebase_head_type(self, relation: int) -> Tokens:
        """Return the type in a Freebase id, such as `person` in `/people/person/gender`, or ()."""
        phrases = self._relation_hops[relation][0]
        if not self._is_freebase_relation[relation] or len(phrases) < _FREEBASE_PHRASE_COUNT:
            return ()
        head_type = phrases[-2]
        return head_type if head_type != ("topic",) and len(head_type) <= _MAX_TYPE_TOKENS else ()

    def _get_triples(self, relation: int) -> np.ndarray:
        return get_relation_triples(self.kb.triples, relation)

    @cached_property
    def _entity_types(self) -> tuple[np.ndarray, list[Tokens]]:
        """The type id of each entity, and the name of each type id.

        A type that a triple states takes precedence over the head type of the entity's most frequent relation.
        """
        ids_by_name: dict[Tokens, int] = {(): _NO_TYPE_ID}
        type_ids = np.full(self.kb.num_entities, _NO_TYPE_ID, np.int32)
        max_counts = np.zeros(self.kb.num_entities, np.int32)
        for relation in range(self.kb.num_relations):
            if head_type := self._get_freebase_head_type(relation):
                heads, counts = np.unique(self._get_triples(relation)[:, 0], return_counts=True)
                is_more_frequent = counts > max_counts[heads]
                type_ids[heads[is_more_frequent]] = ids_by_name.setdefault(head_type, len(ids_by_name))
                max_counts[heads[is_more_frequent]] = counts[is_more_frequent]

        for relation in range(self.kb.num_relations):
            if self.get_relation_name(to_directed_relation(relation)) in _TYPE_RELATION_NAMES:
                triples = self._get_triples(relation)
                classes, inverse_indices = np.unique(triples[:, 2], return_inverse=True)
                class_type_ids = np.full(len(classes), _NO_TYPE_ID, np.int32)
                for index, name in enumerate(tokenize_texts(get_surface_names(self.kb, classes))):
                    if len(name.tokens) <= _MAX_TYPE_TOKENS:
                        class_type_ids[index] = ids_by_name.setdefault(name.tokens, len(ids_by_name))
                stated_type_ids = class_type_ids[inverse_indices]
                has_type = stated_type_ids != _NO_TYPE_ID
                type_ids[triples[has_type, 0]] = stated_type_ids[has_type]
        return type_ids, list(ids_by_name)


def _tokenize_relations(kb: KnowledgeBase) -> list[list[list[Tokens]]]:
    """Return tokens by relation, hop and phrase. A Freebase id through a mediator has two hops, and others have one."""
    names = kb.relations["name"].str.replace_all("(s)", "s", literal=True)  # as in `has part(s)`
    relation_hops = []
    for relation_id, name in zip(kb.relations["id"], names, strict=True):
        hop_ids = relation_id.split("./", 1) if relation_id.startswith("/") else [relation_id]
        relation_hops.append([[name]] if name else list(map(split_relation_phrases, hop_ids)))
    tokenized_hops = (
        list(filter(None, phrases)) or [_DEFAULT_RELATION_NAME]
        for phrases in tokenize_text_groups(list(chain.from_iterable(relation_hops)))
    )
    return [list(islice(tokenized_hops, len(hops))) for hops in relation_hops]
