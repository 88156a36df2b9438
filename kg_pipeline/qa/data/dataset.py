"""The labeled training set and the validation set of a question-answering run."""

import logging
from collections import Counter, defaultdict
from itertools import chain

import numpy as np

from kg_pipeline.kb import KnowledgeBase
from kg_pipeline.qa.data.examples import build_qa_examples, collect_relations
from kg_pipeline.qa.data.weak_supervision import PathLabeler, select_return_to_topic
from kg_pipeline.qa.entity_linking import EntityLinker
from kg_pipeline.qa.search.states import MAX_ENUMERATED_PATHS
from kg_pipeline.qa.settings import QASettings
from kg_pipeline.questions.question import TOPIC_TOKEN, QuestionSplits
from kg_pipeline.text_models.training_data import report_skipped_questions

logger = logging.getLogger(__name__)

_MAX_VALIDATION_QUESTIONS = 3_000
_MAX_FREQUENT_RELATIONS = 256
_MIN_EXAMPLES_PER_FREQUENT_RELATION = 4


class QADataset:
    """Grounds and labels the questions, and resolves the settings that depend on them.

    Args:
        kb: The graph, or None if all questions have candidate paths.
        splits: The questions by split name.
        settings: Settings in which `return_to_topic` and `epochs` may be None.

    Attributes:
        kb: The graph, or None.
        settings: The settings with `return_to_topic` and `epochs` resolved.
        relations: The id of each relation index.
        training_examples: The labeled training questions.
        example_groups: Those examples, grouped by template and best path.
        frequent_relations: The sorted ids of the directed relations that occur in the most best paths.
        validation_examples: A fixed sample of the validation split.
        skipped: The training questions without labels, by the reason for skipping them.
        linker: The entity linker, estimated from the training templates.
        is_generated: Whether the model is validated on generated questions only. They share few templates, and a
            scorer is as confident on any other template but far more often wrong.

    Raises:
        InputError: If no training question can be labeled.
    """

    def __init__(self, kb: KnowledgeBase | None, splits: QuestionSplits, settings: QASettings) -> None:
        self.kb = kb
        self.relations = collect_relations(kb, chain(*splits.values()))
        validation_indices = np.random.default_rng(0).permutation(len(splits["valid"]))[:_MAX_VALIDATION_QUESTIONS]
        validation_questions = [splits["valid"][index] for index in validation_indices]
        self.is_generated = all(question.is_generated for question in validation_questions or splits["train"])
        examples = build_qa_examples(splits["train"], kb, self.relations)
        self.validation_examples = build_qa_examples(validation_questions, kb, self.relations)

        return_to_topic = settings.return_to_topic
        if return_to_topic is None and kb:
            return_to_topic = select_return_to_topic(kb, settings.path_hops, self.validation_examples, examples)
        is_all_paths = settings.search == "all-paths"
        labeler = PathLabeler(kb, bool(return_to_topic), settings.path_hops, include_candidate_paths=is_all_paths)
        self.training_examples, self.skipped = labeler.label_examples(examples)
        report_skipped_questions(self.skipped, len(examples))
        if is_all_paths:
            self._warn_about_unreachable_paths(settings.path_hops)

        templates = [example.template for example in self.training_examples if TOPIC_TOKEN in example.template]
        self.linker = EntityLinker.from_templates(templates)
        groups = defaultdict(list)
        for example in self.training_examples:
            groups[example.template, example.best_path].append(example)
        self.example_groups = list(groups.values())
        self.frequent_relations = self._find_frequent_relations()
        examples_per_epoch = sum(min(len(group), settings.repeats) for group in self.example_groups)
        epochs = settings.epochs or settings.compute_default_epochs(examples_per_epoch)
        self.settings = settings.model_copy(update={"return_to_topic": labeler.return_to_topic, "epochs": epochs})

    def _find_frequent_relations(self) -> np.ndarray:
        example_counts: Counter[int] = Counter()
        for example in self.training_examples:
            example_counts.update(set(example.best_path))
        frequent_relations = [
            directed_relation
            for directed_relation, count in example_counts.most_common(_MAX_FREQUENT_RELATIONS)
            if count >= _MIN_EXAMPLES_PER_FREQUENT_RELATION
        ]
        return np.array(sorted(frequent_relations), int)

    def _warn_about_unreachable_paths(self, max_hops: int) -> None:
        count = sum(example.best_path not in example.candidate_paths for example in self.training_examples)
        if count:
            logger.warning(
                f"Gold paths that are longer than path_hops={max_hops}, or are not among the first "
                f"{MAX_ENUMERATED_PATHS:,} candidate paths: {count:,}."
            )
