"""Chooses the next token from its logits, on the host, so that a seed means the same on every device."""

from dataclasses import dataclass

import numpy as np

from errors import ChatError


@dataclass(frozen=True)
class Sampler:
    generator: np.random.Generator
    #: 0 takes the likeliest token.
    temperature: float
    #: 0 keeps every token.
    top_k: int
    top_p: float

    def __call__(self, logits: np.ndarray) -> int:
        likeliest = int(logits.argmax())
        if not np.isfinite(logits[likeliest]):
            raise ChatError("the model's logits are not finite: if the type is f16, try --dtype bf16")
        if self.temperature == 0:
            return likeliest
        count = min(self.top_k or len(logits), len(logits))
        tokens = np.argpartition(logits, -count)[-count:]
        tokens = tokens[np.argsort(-logits[tokens], kind="stable")]
        totals = np.exp((logits[tokens].astype(np.float64) - logits[likeliest]) / self.temperature).cumsum()
        kept = totals[np.searchsorted(totals, self.top_p * totals[-1])]
        return int(tokens[np.searchsorted(totals, self.generator.random() * kept)])
