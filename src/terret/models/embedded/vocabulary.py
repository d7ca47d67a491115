"""Text to tokens and back."""

import re
from pathlib import Path

from llguidance import LLTokenizer

from terret.models.embedded.config import Config, read_json

_BREAK = "\ufdd0"  # a noncharacter, set aside by Unicode for a program's own use


class Vocabulary:
    def __init__(self, folder: Path, config: Config, end_of_turn: str) -> None:
        path = folder / "tokenizer.json"
        self.controls: dict[str, int] = {
            token["content"]: token["id"]
            for token in read_json(path).get("added_tokens", ())
            if token.get("special") or re.fullmatch("<.+>", token["content"])
        }
        generation = folder / "generation_config.json"
        declared = read_json(generation).get("eos_token_id") if generation.exists() else None
        self.stops: list[int] = []
        for ids in (self.controls.get(end_of_turn), declared, config.eos_token_id):
            self.stops += [ids] if isinstance(ids, int) else ids or ()
        if not self.stops or not self.controls:
            raise ValueError("it names no token that ends a reply")
        self.tokenizer = LLTokenizer(
            path.read_text(encoding="utf-8-sig"), n_vocab=config.vocab_size, eos_token=self.stops
        )
        self._control = re.compile("|".join(map(re.escape, self.controls)))

    def disarm(self, text: str) -> str:
        """Mark text so that `<|im_end|>` in a file stays those characters, and cannot end a turn."""
        return self._control.sub(lambda match: match[0][0] + _BREAK + match[0][1:], text)

    def encode(self, prompt: str) -> list[int]:
        valid = prompt.encode(errors="replace").decode()
        return [token for piece in valid.split(_BREAK) for token in self.tokenizer.tokenize_str(piece)]
