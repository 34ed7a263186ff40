"""Deep supervision. Its heads serve training alone, so they are no part of the network or of `best.pt`."""

from contextlib import ExitStack
from typing import Any

from torch import Tensor, nn

from scd.errors import UserError
from scd.models import ChangeLogits


class Supervised(nn.Module):
    """A network, and if `deeply`, a change head on each of its `change_stages`: modules, with their outputs' widths."""

    def __init__(self, network: nn.Module, deeply: bool) -> None:
        super().__init__()
        self.stages: dict[nn.Module, int] = getattr(network, "change_stages", {}) if deeply else {}
        if deeply and not self.stages:
            raise UserError("loss.deep_supervision: this model has no change branch to supervise. Set it to 0.")
        self.network = network
        self.heads = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in self.stages.values())

    def forward(self, image1: Tensor, image2: Tensor) -> tuple[ChangeLogits, list[Tensor]]:
        outputs: dict[nn.Module, Tensor] = {}

        def keep(stage: nn.Module, inputs: Any, output: Tensor) -> None:
            outputs[stage] = output

        with ExitStack() as hooks:
            for stage in self.stages:
                hooks.enter_context(stage.register_forward_hook(keep))
            logits = self.network(image1, image2)
        return logits, [head(outputs[stage]) for stage, head in zip(self.stages, self.heads, strict=True)]
