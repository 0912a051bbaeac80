"""Runs a PyTorch vision transformer on Vulkan through torchax, and checks its scores and its gradients."""

import jax
import numpy as np
import torch
import torchax
from torch import nn


class Classifier(nn.Module):  # type: ignore[misc]
    """A convolutional stem, then attention over its patches."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 16, 3, padding=1),
            nn.BatchNorm2d(16),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Conv2d(16, 32, 2, stride=2),
        )
        self.block = nn.TransformerEncoderLayer(32, nhead=4, dim_feedforward=64, dropout=0, activation="gelu")
        self.head = nn.Linear(32, 10)

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        patches = self.stem(images).flatten(2).permute(2, 0, 1)
        return self.head(self.block(patches).mean(0))


torch.manual_seed(0)
model, images = Classifier().eval(), torch.randn(2, 3, 32, 32)
weights, function = torchax.extract_jax(model)


def loss(weights: dict[str, jax.Array], images: jax.Array) -> tuple[jax.Array, jax.Array]:
    scores = function(weights, (images,))
    return (scores**2).sum(), scores


arguments = jax.device_put((weights, images.numpy()), jax.devices("vulkan")[0])
gradients, scores = jax.jit(jax.grad(loss, has_aux=True, allow_int=True))(*arguments)

expected = model(images)
(expected**2).sum().backward()
pairs = [(scores, expected.detach())] + [(gradients[name], w.grad) for name, w in model.named_parameters()]
difference = np.max([np.abs(np.asarray(ours) - theirs.numpy()).max() for ours, theirs in pairs])
print(f"{scores.device}: scores and {len(pairs) - 1} gradients are within {difference:.1e} of PyTorch's")
np.testing.assert_array_less(difference, 1e-4)
