"""Every path that a fit may try. Nothing else in the package names one."""

from collections.abc import Mapping

from sksets._paths.base import Path
from sksets._paths.fold_kernel import FoldKernelPath
from sksets._paths.items import ItemPath
from sksets._paths.kernel import KernelPath
from sksets._paths.rare import RarePath

NETWORKS = "networks"  # their label in `path_weights_`

# Stored weights start with these names. Paths are fitted in this order, and each must improve on
# those before it. The first is never idle, as its `offset` also stores the blend's shift.
PATHS: dict[str, type[Path]] = {
    "kernel": KernelPath,
    "fold_kernel": FoldKernelPath,
    "rare": RarePath,
    "items": ItemPath,
}


def path_weights(shares: Mapping[str, float]) -> dict[str, float]:
    """The shares by label, with a zero for each label that they lack."""
    labels = [NETWORKS, *(path.label for path in PATHS.values())]
    return dict.fromkeys(labels, 0.0) | dict(shares)
