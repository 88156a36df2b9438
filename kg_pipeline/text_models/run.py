"""What finished QA and QG runs share: their stored questions and the summary of their training."""

from os import PathLike
from typing import Any

from embeddings.utils.errors import InputError
from kg_pipeline.io.file_names import QUESTIONS_DIRECTORY
from kg_pipeline.io.split_files import SPLITS
from kg_pipeline.questions.loading import get_question_set_name, read_question_list
from kg_pipeline.questions.question import Question, load_split
from kg_pipeline.runs.finished_run import FinishedRun
from kg_pipeline.utils.formatting import format_count


class TextModelRun(FinishedRun):
    """A finished run that was trained on questions.

    Args:
        path: The run's directory.
        kind: The `kind` that its manifest must have, which is also the name of its command group.

    Raises:
        InputError: If `path` is not a finished run of that kind.
    """

    def __init__(self, path: str | PathLike[str], kind: str) -> None:
        super().__init__(path, kind, f"{kind} train")

    def _get_result_types(self) -> dict[str, Any]:
        return {"trained_on": int, "skipped": dict}

    def _load_questions(self, source: Any, merge_answers: bool = True) -> tuple[str, list[Question]]:
        """Return the name and the questions of the stored split that `source` names, or else of `source` itself."""
        if not (isinstance(source, str) and source in SPLITS):
            return get_question_set_name(source), read_question_list(source, merge_answers=merge_answers)
        self.verify_files(QUESTIONS_DIRECTORY)
        questions = load_split(self.path / QUESTIONS_DIRECTORY, source)
        if not questions:
            raise InputError(f"{self.path} has no {source} questions. Pass a file of questions instead.")
        return source, questions

    def _describe_training(self, model_name: str) -> str:
        """Return the first sentence of the run's summary."""
        return f"{model_name}, trained on {format_count(self.results['trained_on'], 'question')}."
