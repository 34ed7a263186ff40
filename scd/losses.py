"""Bi-SRNet's three losses.

Class maps are (N, H, W) with classes 1..K; 0 (no class given) and 255 (unknown) are left out. The change map
is (N, H, W) with 0, 1 and 255. A mean over no pixels is 0, so an empty batch has a finite loss and gradient.

`pool` averages a count of pixels over parallel processes, so that the mean of their losses is the whole batch's.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from scd.legend import UNKNOWN
from scd.models.output import ChangeLogits

_CHANGED_SHARE = 0.25

Pool = Callable[[Tensor], Tensor]


def semantic_loss(logits: Tensor, label: Tensor, pool: Pool = torch.clone) -> Tensor:
    """One date's cross entropy over all K + 1 logits, (N, K + 1, H, W)."""
    target = label.masked_fill(label == UNKNOWN, 0).long()
    total = F.cross_entropy(logits, target, ignore_index=0, reduction="sum")
    return total / _count(target, pool)


def change_loss(logits: Tensor, change: Tensor, balanced: bool = True, pool: Pool = torch.clone) -> Tensor:
    """Binary cross entropy of (N, 1, H, W) logits.

    Balanced, as published, it is 1/4 of the mean over changed pixels and 3/4 of the mean over unchanged ones.
    """
    changed, unchanged = change == 1, change == 0
    losses = F.binary_cross_entropy_with_logits(logits.squeeze(1), changed.to(logits.dtype), reduction="none")
    if balanced:
        return _CHANGED_SHARE * _mean(losses, changed, pool) + (1 - _CHANGED_SHARE) * _mean(losses, unchanged, pool)
    return _mean(losses, changed | unchanged, pool)


def consistency_loss(logits1: Tensor, logits2: Tensor, change: Tensor, pool: Pool = torch.clone) -> Tensor:
    """With c the cosine of the dates' class probabilities: 1 - c where unchanged, c where changed."""
    p1, p2 = logits1[:, 1:].softmax(1), logits2[:, 1:].softmax(1)
    # Probabilities are positive and sum to 1, so c needs neither an epsilon nor a clamp.
    cosine = (p1 * p2).sum(1) * ((p1 * p1).sum(1) * (p2 * p2).sum(1)).rsqrt()
    return _mean(torch.where(change == 0, 1 - cosine, cosine), change != UNKNOWN, pool)


@dataclass(frozen=True)
class SemanticChangeLoss:
    """The terms of the training loss, by name. Their sum is the loss."""

    consistency: bool = True
    balanced_change: bool = True
    pool: Pool = torch.clone

    def __call__(self, logits: ChangeLogits, label1: Tensor, label2: Tensor, change: Tensor) -> dict[str, Tensor]:
        terms = {"change": change_loss(logits.change, change, self.balanced_change, self.pool)}
        if logits.semantic1 is None or logits.semantic2 is None:
            return terms
        dates = (logits.semantic1, label1), (logits.semantic2, label2)
        terms["semantic"] = torch.stack([semantic_loss(*date, self.pool) for date in dates]).mean()
        if self.consistency:
            terms["consistency"] = consistency_loss(logits.semantic1, logits.semantic2, change, self.pool)
        return terms


def _mean(values: Tensor, where: Tensor, pool: Pool) -> Tensor:
    return (values * where).sum() / _count(where, pool)


def _count(where: Tensor, pool: Pool) -> Tensor:
    count = pool(where.count_nonzero())
    return count + (count == 0)
