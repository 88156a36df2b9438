"""The tasks that a study can run. Results and reports list them in the order of registration."""

from embeddings.utils.errors import InputError
from kg_pipeline.ablation.tasks.base import AblationTask
from kg_pipeline.ablation.tasks.link_prediction import LinkPredictionTask
from kg_pipeline.ablation.tasks.questions.question_answering import QuestionAnsweringTask
from kg_pipeline.ablation.tasks.questions.question_generation import QuestionGenerationTask

_TASK_CLASSES: dict[str, type[AblationTask]] = {}


def register_task(task_class: type[AblationTask]) -> None:
    """Make a task available to the studies of this process.

    Args:
        task_class: The task to register under its `name`.

    Raises:
        ValueError: If a task of that name is already registered.
    """
    if task_class.name in _TASK_CLASSES:
        raise ValueError(f"A task named {task_class.name!r} is already registered. Choose another name.")
    _TASK_CLASSES[task_class.name] = task_class


def get_task_class(name: str) -> type[AblationTask]:
    """Return a registered task.

    Args:
        name: The task's name.

    Raises:
        InputError: If no task of that name is registered.
    """
    if name not in _TASK_CLASSES:
        raise InputError(f"The task {name!r} is not registered. Pass its class to register_task first.")
    return _TASK_CLASSES[name]


def get_task_classes() -> list[type[AblationTask]]:
    """Return the registered tasks, in the order of registration."""
    return list(_TASK_CLASSES.values())


register_task(LinkPredictionTask)
register_task(QuestionGenerationTask)
register_task(QuestionAnsweringTask)
