"""Folding BatchNorm into the convolution before it, which saves a pass over every map."""

from collections.abc import Iterator
from itertools import pairwise

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from scd.kernels.winograd import WinogradConv2d
from scd.models.layers.backbone import backbones_of, timm


def fold_batch_norms(model: nn.Module) -> None:
    """In place. The model can no longer be trained or saved."""
    for parent, name, convolution, norm in list(_foldable(model)):
        assert norm.running_mean is not None and norm.running_var is not None
        convolution.weight, convolution.bias = fuse_conv_bn_weights(
            convolution.weight, convolution.bias, norm.running_mean, norm.running_var, norm.eps, norm.weight, norm.bias
        )
        setattr(parent, name, getattr(norm, "act", nn.Identity()))


def _foldable(model: nn.Module) -> Iterator[tuple[nn.Module, str, nn.Conv2d, nn.BatchNorm2d]]:
    # Modules that call their children in order, as far as convolutions and their norms go.
    in_order: list[type] = [nn.Sequential]
    norms: list[type] = [nn.BatchNorm2d]
    if backbones_of(model):
        models, layers = timm().models, timm().layers
        in_order += models.resnet.BasicBlock, models.resnet.Bottleneck, models.FeatureListNet, layers.ConvNormAct
        norms.append(layers.BatchNormAct2d)
    for parent in model.modules():
        if isinstance(parent, tuple(in_order)):
            for (_, first), (name, second) in pairwise(parent.named_children()):
                # Exact types: a subclass may standardise its weights, or do more than normalise.
                if type(first) in (nn.Conv2d, WinogradConv2d) and type(second) in norms:
                    yield parent, name, first, second  # type: ignore[misc]
