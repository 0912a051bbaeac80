"""A model's files, in a local folder or on the Hugging Face hub."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HFValidationError

from errors import ChatError


@dataclass(frozen=True)
class ModelFiles:
    #: A folder, or a name on the hub.
    name: str

    def find(self, file: str) -> Path | None:
        if Path(self.name).is_dir():
            return Path(self.name, file) if Path(self.name, file).is_file() else None
        if Path(self.name).exists():
            raise ChatError(f"{self.name} is a file: name the folder that holds config.json and the weights")
        try:
            return Path(hf_hub_download(self.name, file))
        except EntryNotFoundError:
            return None
        except (HfHubHTTPError, HFValidationError) as error:
            raise ChatError(f"{self.name} is not a folder, and the hub does not give it: {error}") from error

    def path(self, file: str) -> Path:
        if found := self.find(file):
            return found
        if Path(self.name).is_dir():
            raise ChatError(f"{self.name} has no {file}")
        raise ChatError(f"{self.name} is not a folder, and its {file} could not be downloaded from the hub")

    def text(self, file: str) -> str:
        try:
            return self.path(file).read_text(encoding="utf-8-sig")
        except (OSError, UnicodeDecodeError) as error:
            raise ChatError(f"{file} of {self.name} cannot be read as UTF-8: {error}") from error

    def json(self, file: str, optional: bool = False) -> dict[str, Any]:
        if optional and not self.find(file):
            return {}
        try:
            content = json.loads(self.text(file))
        except json.JSONDecodeError as error:
            raise ChatError(f"{file} of {self.name} is not valid JSON: {error}") from error
        if not isinstance(content, dict):
            raise ChatError(f"{file} of {self.name} does not hold a JSON object")
        return content
