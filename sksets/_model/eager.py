"""torch's optimizers, without the import of its compiler."""

from inspect import unwrap

from torch import optim


class EagerOptimizer(optim.Optimizer):
    """torch guards these methods against its compiler, whose import outlasts a small fit.

    No step of ours runs inside compiled code, so they need no guard.
    """

    add_param_group = unwrap(optim.Optimizer.add_param_group)
    zero_grad = unwrap(optim.Optimizer.zero_grad)


class AdamW(EagerOptimizer, optim.AdamW):
    pass


class LBFGS(EagerOptimizer, optim.LBFGS):
    pass
