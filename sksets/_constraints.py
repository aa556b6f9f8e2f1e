"""The only use of scikit-learn's private parameter validation, so that a change there lands here.

An estimator lists what each parameter accepts in ``_parameter_constraints``, which is where
scikit-learn's own checks look.
"""

from numbers import Integral, Real
from typing import Any

from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

POSITIVE = Interval(Integral, 1, None, closed="left")
COUNT = Interval(Integral, 0, None, closed="left")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
DURATION = Interval(Real, 0, None, closed="neither")
RATE = Interval(Real, 0, 1, closed="left")
FRACTION = Interval(Real, 0, 1, closed="neither")
TRANSFORMER = HasMethods(["fit", "transform"])


def one_of(*options: str) -> Any:
    return StrOptions(set(options))


def validate_parameters(estimator: Any) -> None:
    estimator._validate_params()  # noqa: SLF001
