"""Runs a model on a device, and keeps its key-value cache from one call to the next."""

from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from llama import Model, Weights

#: Each length is a program to compile, so a prompt is cut and padded to these.
BUCKETS = (1, 32, 64, 128, 256)
DEFAULT_POSITIONS = 2048


class Decoder:
    def __init__(self, model: Model, weights: Weights, positions: int) -> None:
        gain = weights["model.norm.weight"]
        self.model = model
        self.positions = positions
        self.weights = weights
        self.cache = jax.device_put(model.empty_cache(positions, gain.dtype), gain.device)
        self.step = jax.jit(model.step, donate_argnames="cache")
        #: The tokens whose keys and values the cache holds.
        self.cached: list[int] = []

    def generate(self, prompt: Sequence[int], choose: Callable[[np.ndarray], int]) -> Iterator[int]:
        """Yields the tokens after `prompt` until the cache is full. It reads only what the cache lacks."""
        # The last token is read in any case, for its logits.
        pairs = zip(self.cached, prompt[:-1], strict=False)
        shared = next((at for at, (old, new) in enumerate(pairs) if old != new), len(prompt) - 1)
        del self.cached[shared:]
        unread = prompt[len(self.cached) :]
        while len(self.cached) + len(unread) <= self.positions:
            unread = [choose(self.read(unread))]
            yield unread[0]

    def read(self, tokens: Sequence[int]) -> np.ndarray:
        """Adds tokens to the cache, and gives the logits of the one that follows."""
        while tokens:
            start = len(self.cached)
            # Padding must fit too: an update that overhangs the cache is moved back, over earlier tokens.
            fitting = [size for size in BUCKETS if start + size <= self.positions]
            size = next((size for size in fitting if size >= len(tokens)), fitting[-1])
            piece, tokens = tokens[:size], tokens[size:]
            padded = np.zeros(size, np.int32)
            padded[: len(piece)] = piece
            logits, self.cache = self.step(
                self.weights, self.cache, padded, np.int32(start), np.int32(len(piece))
            )
            self.cached += piece
        return np.asarray(logits)
