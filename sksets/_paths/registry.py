"""Every path that a fit may try. Nothing else but the migrations names one."""

from collections.abc import Mapping

from sksets._model import NetworkSpec
from sksets._paths.base import Path
from sksets._paths.items import ItemPath
from sksets._paths.kernel import KernelPath, LinearPath
from sksets._paths.rare import RarePath
from sksets._paths.shape import ShapePath

NETWORKS = "networks"  # their label in `path_weights_`

# By their names in stored models. They are fitted in this order, and each must improve on those
# before it.
PATHS: dict[str, type[Path]] = {
    "linear": LinearPath,
    "kernel": KernelPath,
    "shape": ShapePath,
    "rare": RarePath,
    "item_counts": ItemPath,
}


def paths_for(spec: NetworkSpec) -> dict[str, type[Path]]:
    return {name: path for name, path in PATHS.items() if path.applies(spec)}


def path_weights(shares: Mapping[str, float], spec: NetworkSpec) -> dict[str, float]:
    """The shares by label, with a zero for each label that they lack."""
    labels = [NETWORKS, *(path.label for path in paths_for(spec).values())]
    return dict.fromkeys(labels, 0.0) | dict(shares)
