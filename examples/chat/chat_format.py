"""How a model spells a conversation: its tokenizer, its chat template and the tokens that end an answer."""

import json
import time
from typing import Any, NoReturn

from jinja2 import Template, TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from errors import ChatError
from files import ModelFiles

#: With a "role" and a "content".
Message = dict[str, str]


class ChatFormat:
    def __init__(self, files: ModelFiles) -> None:
        description = files.text("tokenizer.json")
        try:
            self.tokenizer = Tokenizer.from_str(description).compile()
        except Exception as error:  # The package has no error type of its own.
            raise ChatError(f"tokenizer.json of {files.name} is not a tokenizer: {error}") from error
        settings = files.json("tokenizer_config.json", optional=True)
        self.special_tokens = {
            name: token["content"] if isinstance(token, dict) else token
            for name, token in (files.json("special_tokens_map.json", optional=True) | settings).items()
            if name.endswith("_token") and isinstance(token, dict | str)
        }
        #: A model that was not tuned to chat has none.
        self.template = read_template(files, settings)
        self.stop_tokens = {self.tokenizer.token_to_id(self.special_tokens.get("eos_token", ""))}
        for file in ("config.json", "generation_config.json"):
            tokens = files.json(file, optional=True).get("eos_token_id")
            self.stop_tokens.update(tokens if isinstance(tokens, list) else [tokens])

    def encode(self, messages: list[Message]) -> list[int]:
        """The tokens up to where the answer begins. Without a template, the messages are one running text."""
        if self.template is None:
            text = "".join(message["content"] for message in messages)
        else:
            try:
                text = self.template.render(
                    messages=messages, add_generation_prompt=True, **self.special_tokens
                )
            except TemplateError as error:
                raise ChatError(f"the chat template refuses this conversation: {error}") from error
        # A template writes the special tokens itself.
        plain = self.template is None
        return self.tokenizer.encode(text, add_special_tokens=plain, padding=None, truncation=None).ids


def read_template(files: ModelFiles, settings: dict[str, Any]) -> Template | None:
    file = "chat_template.jinja"
    source = files.text(file) if files.find(file) else settings.get("chat_template")
    if isinstance(source, list):
        source = next((it["template"] for it in source if it["name"] == "default"), None)
    if source is None:
        return None
    # Templates are written for the environment that Transformers gives them.
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **style: json.dumps(
        value, **{"ensure_ascii": False} | style
    )
    try:
        return environment.from_string(source, {"raise_exception": refuse, "strftime_now": time.strftime})
    except TemplateError as error:
        raise ChatError(f"the chat template of {files.name} is not valid: {error}") from error


def refuse(reason: str) -> NoReturn:
    raise TemplateError(reason)
