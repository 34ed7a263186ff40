"""Folding BatchNorm into the convolution before it, which saves a pass over every map."""

from collections.abc import Iterator
from itertools import pairwise

from timm.layers import BatchNormAct2d, ConvNormAct
from timm.models import FeatureListNet
from timm.models.resnet import BasicBlock, Bottleneck
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from scd.models.winograd import WinogradConv2d

# Modules that call their children in order, as far as convolutions and their norms go.
_IN_ORDER = (nn.Sequential, BasicBlock, Bottleneck, FeatureListNet, ConvNormAct)


def fold_batch_norms(model: nn.Module) -> None:
    """In place. The model can no longer be trained or saved."""
    for parent, name, convolution, norm in list(_foldable(model)):
        assert norm.running_mean is not None and norm.running_var is not None
        convolution.weight, convolution.bias = fuse_conv_bn_weights(
            convolution.weight, convolution.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        setattr(parent, name, norm.act if isinstance(norm, BatchNormAct2d) else nn.Identity())


def _foldable(model: nn.Module) -> Iterator[tuple[nn.Module, str, nn.Conv2d, nn.BatchNorm2d]]:
    for parent in model.modules():
        if isinstance(parent, _IN_ORDER):
            for (_, first), (name, second) in pairwise(parent.named_children()):
                # Exact types: a subclass may standardise its weights, or do more than normalise.
                if type(first) in (nn.Conv2d, WinogradConv2d) and type(second) in (nn.BatchNorm2d, BatchNormAct2d):
                    yield parent, name, first, second  # type: ignore[misc]
