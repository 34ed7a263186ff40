"""Bi-SRNet's three losses, and the further terms that a recipe can switch on.

Class maps are (N, H, W) with classes 1..K; 0 (no class given) and 255 (unknown) are left out. The change map
is (N, H, W) with 0, 1 and 255. A mean over no pixels is 0, so an empty batch has a finite loss and gradient.

`pool` averages a count of pixels over parallel processes, so that the mean of their losses is the whole batch's.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from scd.legend import UNKNOWN
from scd.models.output import ChangeLogits, ChangeProbabilities

_CHANGED_SHARE = 0.25
_SURE = 0.9
_LOVASZ_BINS = 256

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
        return _CHANGED_SHARE * masked_mean(losses, changed, pool) + (1 - _CHANGED_SHARE) * masked_mean(
            losses, unchanged, pool
        )
    return masked_mean(losses, changed | unchanged, pool)


def consistency_loss(logits1: Tensor, logits2: Tensor, change: Tensor, pool: Pool = torch.clone) -> Tensor:
    """With c the cosine of the dates' class probabilities: 1 - c where unchanged, c where changed."""
    p1, p2 = logits1[:, 1:].softmax(1), logits2[:, 1:].softmax(1)
    # Probabilities are positive and sum to 1, so c needs neither an epsilon nor a clamp.
    cosine = (p1 * p2).sum(1) * ((p1 * p1).sum(1) * (p2 * p2).sum(1)).rsqrt()
    return masked_mean(torch.where(change == 0, 1 - cosine, cosine), change != UNKNOWN, pool)


def dice_loss(logits: Tensor, change: Tensor, pool: Pool = torch.clone) -> Tensor:
    """1 - the soft F1 of change, over the whole batch."""
    predicted, changed = logits.squeeze(1).sigmoid() * (change != UNKNOWN), change == 1
    own = torch.stack([(predicted * changed).sum(), predicted.sum() + changed.count_nonzero()])
    # The pooled value with this process's gradient, which averaging over the processes completes.
    overlap, sizes = pool(own.detach()) + own - own.detach()
    return 1 - (2 * overlap + 1) / (sizes + 1)


def lovasz_loss(logits: Tensor, change: Tensor, pool: Pool = torch.clone) -> Tensor:
    """The Lovász extension of 1 - the IoU of change (Berman et al., CVPR 2018), over the whole batch.

    Errors are ranked by bin, not sorted: that takes one pass, and processes can add their counts.
    """
    known, changed = change != UNKNOWN, change == 1
    errors = (logits.squeeze(1).sigmoid() - changed.float()).abs()[known]
    bins = ((1 - errors.detach()) * (_LOVASZ_BINS - 1)).long() + _LOVASZ_BINS * changed[known]
    counts = pool(torch.bincount(bins, minlength=2 * _LOVASZ_BINS)).view(2, -1).double()
    false_alarms, misses = counts.cumsum(1)
    union = (misses[-1] + false_alarms).clamp(min=1e-9)
    # Within a bin, the misses rank before the false alarms.
    after_both = (misses + false_alarms) / union
    after_misses = (misses + false_alarms - counts[0]) / (union - counts[0]).clamp(min=1e-9)
    steps = torch.stack([after_both - after_misses, after_misses - F.pad(after_both[:-1], (1, 0))])
    return (errors * (steps / counts.clamp(min=1e-9)).flatten().float()[bins]).sum()


def coarse_change_loss(logits: Tensor, change: Tensor, pool: Pool = torch.clone) -> Tensor:
    """BCE of (N, 1, h, w) logits, which cover the change map, against the changed share of each of their cells."""
    flags = torch.stack([change == 1, change != UNKNOWN], 1).float()
    # Networks pad below and to the right, so a cell is the least power of two that covers the map.
    cell = max(
        1 << (-(-full // own) - 1).bit_length() for full, own in zip(change.shape[1:], logits.shape[2:], strict=True)
    )
    padding = (0, cell * logits.shape[3] - change.shape[2], 0, cell * logits.shape[2] - change.shape[1])
    changed, known = F.avg_pool2d(F.pad(flags, padding), cell).split(1, 1)
    losses = F.binary_cross_entropy_with_logits(logits.float(), changed / known.clamp(min=1e-9), reduction="none")
    return masked_mean(losses, known > 0, pool)


def pseudo_label_loss(logits1: Tensor, logits2: Tensor, unlabelled: Tensor, pool: Pool = torch.clone) -> Tensor:
    """Where `unlabelled` and the dates are together sure of one class, their cross entropy against it."""
    with torch.no_grad():
        certainty, classes = ((logits1[:, 1:].softmax(1) + logits2[:, 1:].softmax(1)) / 2).max(1)
        target = (classes + 1) * (unlabelled & (certainty > _SURE))
    total = sum(F.cross_entropy(logits, target, ignore_index=0, reduction="sum") for logits in (logits1, logits2))
    return total / (2 * _count(unlabelled, pool))


def distillation_loss(
    logits: ChangeLogits, teacher: ChangeProbabilities, change: Tensor, pool: Pool = torch.clone
) -> Tensor:
    """Cross entropy against a teacher's probabilities. Its classes count as far as it believes in change."""
    losses = F.binary_cross_entropy_with_logits(logits.change, teacher.change, reduction="none")
    for own, taught in zip(logits[:2], teacher[:2], strict=True):
        if own is not None and taught is not None:
            losses = losses - teacher.change * (taught * own[:, 1:].log_softmax(1)).sum(1, keepdim=True) / 2
    return masked_mean(losses.squeeze(1), change != UNKNOWN, pool)


@dataclass(frozen=True)
class SemanticChangeLoss:
    """The terms of the training loss, by name. Their sum is the loss. The numbers are weights."""

    consistency: bool = True
    balanced_change: bool = True
    pool: Pool = torch.clone
    dice: float = 0
    lovasz: float = 0
    deep_supervision: float = 0
    pseudo_labels: float = 0
    distillation: float = 1

    def __call__(
        self,
        logits: ChangeLogits,
        label1: Tensor,
        label2: Tensor,
        change: Tensor,
        coarse: Sequence[Tensor] = (),
        teacher: ChangeProbabilities | None = None,
    ) -> dict[str, Tensor]:
        """`coarse` are change logits from inside the network, for deep supervision."""
        terms = {"change": change_loss(logits.change, change, self.balanced_change, self.pool)}
        if self.dice:
            terms["dice"] = self.dice * dice_loss(logits.change, change, self.pool)
        if self.lovasz:
            terms["lovasz"] = self.lovasz * lovasz_loss(logits.change, change, self.pool)
        if coarse:
            stages = [coarse_change_loss(stage, change, self.pool) for stage in coarse]
            terms["deep_supervision"] = self.deep_supervision * torch.stack(stages).mean()
        if teacher:
            terms["distillation"] = self.distillation * distillation_loss(logits, teacher, change, self.pool)
        if logits.semantic1 is None or logits.semantic2 is None:
            return terms
        dates = (logits.semantic1, label1), (logits.semantic2, label2)
        terms["semantic"] = torch.stack([semantic_loss(*date, self.pool) for date in dates]).mean()
        if self.consistency:
            terms["consistency"] = consistency_loss(logits.semantic1, logits.semantic2, change, self.pool)
        if self.pseudo_labels:
            unlabelled = (change == 0) & (label1 == 0)
            pseudo = pseudo_label_loss(logits.semantic1, logits.semantic2, unlabelled, self.pool)
            terms["pseudo_labels"] = self.pseudo_labels * pseudo
        return terms


def masked_mean(values: Tensor, where: Tensor, pool: Pool) -> Tensor:
    return (values * where).sum() / _count(where, pool)


def _count(where: Tensor, pool: Pool) -> Tensor:
    count = pool(where.count_nonzero())
    return count + (count == 0)
