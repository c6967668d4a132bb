"""Runs on a frozen backbone, whose features are computed once.

Features are centred and scaled by the sources' training split, and pass a residual neck that starts
as the identity. There is no augmentation, and `train.compile` and `resources.recompute` have no
effect. Your own method finds features, `[n, width]`, in `batch.images`. It may pick or blend them,
and is refused if it changes pixels in another way.
"""
