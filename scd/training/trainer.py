"""The training step, and the state that it changes."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from scd.config import OptimConfig
from scd.data.normalisation import Normalisation
from scd.data.reader import Sample
from scd.losses import SemanticChangeLoss
from scd.models.matmul import fastest_fp32_matmul
from scd.runtime import Runtime


class Trainer:
    def __init__(
        self,
        model: nn.Module,
        normalisation: Normalisation,
        loss: SemanticChangeLoss,
        optim: OptimConfig,
        steps: int,
        runtime: Runtime,
    ) -> None:
        self.model = runtime.prepare(model)
        self.normalisation, self.loss, self.runtime = normalisation, loss, runtime
        self.optimiser = _optimiser(model, optim)
        self.schedule = torch.optim.lr_scheduler.LambdaLR(
            self.optimiser, lambda step: (1 - step / steps) ** optim.power
        )
        self.scaler = torch.amp.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")

    def train_epoch(self, batches: Iterable[Sample[Tensor]]) -> dict[str, float]:
        """The mean of each term of the loss over the batches, and `loss`, their sum."""
        self.model.train()
        steps = [self.step(batch) for batch in batches]
        # Read from the device once, so that no step waits for the one before.
        means = {name: torch.stack([terms[name] for terms in steps]).mean().item() for name in steps[0]}
        return {"loss": sum(means.values()), **means}

    def step(self, batch: Sample[Tensor]) -> dict[str, Tensor]:
        terms = self._loss_terms(batch)
        with fastest_fp32_matmul():
            self.scaler.scale(torch.stack(list(terms.values())).sum()).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()
        self.schedule.step()
        return {name: term.detach() for name, term in terms.items()}

    def _loss_terms(self, batch: Sample[Tensor]) -> dict[str, Tensor]:
        """Apart from `step`, so that the full-size logits are freed before the backward pass."""
        with self.runtime.autocast():
            logits = self.model(*self.normalisation(batch.image1, batch.image2, batch.nodata))
        return self.loss(logits, batch.label1, batch.label2, batch.change)


def _optimiser(model: nn.Module, config: OptimConfig) -> torch.optim.Optimizer:
    if config.name == "adamw":
        return torch.optim.AdamW(
            model.parameters(), config.lr, (config.momentum, 0.999), weight_decay=config.weight_decay
        )
    return torch.optim.SGD(
        model.parameters(),
        config.lr,
        config.momentum,
        weight_decay=config.weight_decay,
        nesterov=config.momentum > 0,
    )
