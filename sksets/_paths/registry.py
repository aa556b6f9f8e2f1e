"""Every path that a fit may try. Nothing else in the package names one."""

from collections.abc import Mapping

from sksets._data import Store
from sksets._model import NetworkSpec
from sksets._paths.base import Path
from sksets._paths.fold_kernel import FoldKernelPath
from sksets._paths.items import ItemPath
from sksets._paths.kernel import KernelPath
from sksets._paths.linear import LinearPath
from sksets._paths.rare import RarePath

NETWORKS = "networks"  # their label in `path_weights_`

# Stored weights start with these names. Paths are fitted in this order, and each must improve on
# those before it. The first is never idle, as its `offset` also stores the blend's shift.
PATHS: dict[str, type[Path]] = {
    "kernel": KernelPath,
    "linear": LinearPath,
    "fold_kernel": FoldKernelPath,
    "rare": RarePath,
    "items": ItemPath,
}


def applicable(sets: Store, spec: NetworkSpec) -> dict[str, type[Path]]:
    return {name: path for name, path in _serving(spec).items() if path.applies(sets, spec)}


def path_weights(shares: Mapping[str, float], spec: NetworkSpec) -> dict[str, float]:
    """The shares by label, with a zero for each label that they lack."""
    labels = [NETWORKS, *(path.label for path in _serving(spec).values())]
    return dict.fromkeys(labels, 0.0) | dict(shares)


def _serving(spec: NetworkSpec) -> dict[str, type[Path]]:
    return {
        name: path
        for name, path in PATHS.items()
        if (path.serves_elements if spec.per_element else path.serves_sets)
    }
