"""A task for each kind of target. Nothing here uses torch, so serving shares them."""

from sksets._tasks.base import Task
from sksets._tasks.choices import choice_log_probabilities, mark_highest
from sksets._tasks.classes import ClassTask
from sksets._tasks.embedding import EmbeddingTask
from sksets._tasks.reading import for_scoring, read_survival, read_weights
from sksets._tasks.scoring import concordance
from sksets._tasks.survival import SurvivalTask
from sksets._tasks.targets import ChoiceTarget, Target
from sksets._tasks.values import ValueTask

__all__ = [
    "ChoiceTarget",
    "ClassTask",
    "EmbeddingTask",
    "SurvivalTask",
    "Target",
    "Task",
    "ValueTask",
    "choice_log_probabilities",
    "concordance",
    "for_scoring",
    "mark_highest",
    "read_survival",
    "read_weights",
]
