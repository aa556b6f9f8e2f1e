"""What a model learns to predict: values, with a type that says what they mean.

They have a row per set, or in a model of elements per element, which is then taken for a set.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Target:
    """The defaults suit (n_sets, n_outputs) numbers or labels. Other targets override them."""

    values: np.ndarray  # one entry per set, as the objective takes them

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(self, values=self.values[rows])

    @property
    def n_outputs(self) -> int:
        """How many numbers a model gives for each set."""
        return self.values.shape[1]

    @property
    def numbers(self) -> np.ndarray:
        """(n_sets, k) floats, which are equal for two sets only if their targets are."""
        return np.column_stack([self.values]).astype(float)

    @property
    def strata(self) -> np.ndarray:
        """A number per set. Held-out sets are spread evenly over it."""
        return self.values.sum(1)

    def scores(self) -> np.ndarray:
        """(n_sets, k) numbers with no outliers, against which keywords are tested."""
        from scipy.stats import rankdata  # slow to import, and serving does not need it

        return rankdata(self.values, axis=0)

    def indispensable(self, groups: np.ndarray) -> np.ndarray:
        """The groups that training cannot do without, given each set's group."""
        return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class ClassTarget(Target):
    """One class per set, as its index."""

    n_classes: int

    @property
    def n_outputs(self) -> int:
        return self.n_classes

    @property
    def strata(self) -> np.ndarray:
        return self.values

    def scores(self) -> np.ndarray:
        return self.values[:, None] == np.unique(self.values)

    def indispensable(self, groups: np.ndarray) -> np.ndarray:
        """Those that hold all the sets of some class."""
        n_groups = groups.max() + 1
        pairs = np.unique(self.values * n_groups + groups)
        classes, owners = np.divmod(pairs, n_groups)
        n_owners = np.bincount(classes)
        return owners[n_owners[classes] == 1]


class SurvivalTarget(Target):
    """For each set, whether its event was seen, and its duration."""

    n_outputs = 3  # a risk, and two ways in which it changes with time

    @property
    def strata(self) -> np.ndarray:
        """The censored sets and then the others, each by duration."""
        events, durations = self.values.T
        return events + durations / (2 * durations.max() or 1)

    def scores(self) -> np.ndarray:
        """Those of the log-rank test: the event, less the hazard that the set went through."""
        _, places, counts = np.unique(self.values[:, 1], return_inverse=True, return_counts=True)
        hazards = np.bincount(places, self.values[:, 0]) / counts[::-1].cumsum()[::-1]
        return self.values[:, :1] - hazards.cumsum()[places, None]


class ChoiceTarget(Target):
    """For each element, whether it is the chosen one of its set, and whether it opens that set."""

    n_outputs = 1

    @property
    def strata(self) -> np.ndarray:
        return self.values[:, 0]
