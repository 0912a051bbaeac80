"""A conversation's turns, and which of them still fit the model's cache."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from chat_format import ChatFormat, Message
from decoder import Decoder
from errors import ChatError
from sampling import Sampler


@dataclass
class Conversation:
    format: ChatFormat
    decoder: Decoder
    sampler: Sampler
    max_tokens: int
    system: str | None = None
    turns: list[Message] = field(default_factory=list)

    def answer(self, question: str) -> Iterator[tuple[int, str]]:
        """Yields each token with the text that it completes. The token that ends the answer has none."""
        turns, prompt = self.fit([*self.turns, {"role": "user", "content": question}])
        # A continuation's first space depends on the text before it.
        context = None if self.format.template else prompt
        stream = self.format.tokenizer.decode_stream(context, skip_special_tokens=True)
        text = ""
        for token in islice(self.decoder.generate(prompt, self.sampler), self.max_tokens):
            if token in self.format.stop_tokens:
                yield token, ""
                break
            piece = stream.step(token) or ""
            text += piece
            yield token, piece
        self.turns = [*turns, {"role": "assistant", "content": text}]

    def fit(self, turns: list[Message]) -> tuple[list[Message], list[int]]:
        """The latest turns that leave room for an answer, and their tokens."""
        opening = [] if self.system is None else [{"role": "system", "content": self.system}]
        positions = self.decoder.positions
        room = min(self.max_tokens, positions // 2)
        while len(prompt := self.format.encode(opening + turns)) + room > positions and len(turns) > 1:
            turns = turns[2:]
        if not prompt:
            raise ChatError("the prompt has no tokens")
        if len(prompt) > positions:
            raise ChatError(f"the prompt has {len(prompt)} tokens, but --positions is {positions}")
        if max(prompt) >= (known := self.decoder.model.vocabulary):
            raise ChatError(f"the tokenizer gives the token {max(prompt)}, but the model has only {known}")
        return turns, prompt
