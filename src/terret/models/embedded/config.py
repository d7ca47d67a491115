"""What a model's config.json says. Imports nothing heavy."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

ARCHITECTURES = ("llama", "mistral", "qwen2", "qwen3", "smollm3")
INDEX = "model.safetensors.index.json"

Count = Annotated[int, msgspec.Meta(gt=0)]


class Rope(msgspec.Struct, frozen=True, kw_only=True):
    rope_type: str | None = None
    type: str = "default"  # the older name of rope_type
    rope_theta: float | None = None
    factor: float = 1.0
    low_freq_factor: float = 1.0
    high_freq_factor: float = 4.0
    original_max_position_embeddings: int = 8192

    @property
    def kind(self) -> str:
        return self.rope_type or self.type


class Config(msgspec.Struct, frozen=True, kw_only=True):
    model_type: str
    vocab_size: Count
    hidden_size: Count
    intermediate_size: Count
    num_hidden_layers: Count
    num_attention_heads: Count
    max_position_embeddings: Count
    num_key_value_heads: int | None = None
    head_dim: int | None = None
    hidden_act: str = "silu"
    rms_norm_eps: float = 1e-6
    rope_theta: float = 10_000.0
    rope_scaling: Rope | None = None
    rope_parameters: Rope | None = None  # the newer home of rope_theta and rope_scaling
    no_rope_layers: tuple[int, ...] | None = None  # despite the name, 1 marks a layer that has it
    sliding_window: int | None = None
    use_sliding_window: bool = True
    tie_word_embeddings: bool = False
    eos_token_id: int | tuple[int, ...] | None = None

    @property
    def kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def caches(self) -> list[str]:
        """The names of the attention caches in the converted graph."""
        return [f"{kind}.{layer}" for layer in range(self.num_hidden_layers) for kind in ("keys", "values")]

    @property
    def rope(self) -> Rope:
        return self.rope_parameters or self.rope_scaling or Rope()

    @property
    def longest(self) -> int:
        """In tokens. Within its first window, sliding attention is plain attention."""
        sliding = self.sliding_window if self.use_sliding_window else None
        return min(self.max_position_embeddings, sliding or self.max_position_embeddings)

    @property
    def parameters(self) -> int:
        attention = 2 * (self.num_attention_heads + self.kv_heads) * self.head_size
        layers = self.num_hidden_layers * (attention + 3 * self.intermediate_size)
        return self.hidden_size * (layers + self.vocab_size * (1 if self.tie_word_embeddings else 2))


def read_json(path: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode(path.read_text(encoding="utf-8-sig"), type=dict[str, Any])
    except ValueError as error:
        raise ValueError(f"its {path.name} is damaged ({error})") from None


def weight_files(folder: Path) -> list[str]:
    if not (folder / INDEX).exists():
        return ["model.safetensors"]
    try:
        files = msgspec.convert(read_json(folder / INDEX).get("weight_map"), dict[str, str])
    except msgspec.ValidationError as error:
        raise ValueError(f"its {INDEX} is damaged ({error})") from None
    return sorted({Path(name).name for name in files.values()})


def read_config(folder: Path) -> Config:
    """ValueError, with the reason as a clause, for a model that the runtime cannot run."""
    fields = read_json(folder / "config.json")
    if fields.get("model_type") not in ARCHITECTURES:
        raise ValueError(
            f"its architecture is {fields.get('model_type')}, not one of {', '.join(ARCHITECTURES)}"
        )
    if fields.get("quantization_config"):
        raise ValueError("its weights are already quantised, and the original ones are needed")
    try:
        config = msgspec.convert(fields, Config)
    except msgspec.ValidationError as error:
        raise ValueError(f"its config.json is damaged ({error})") from None
    if config.rope.kind not in ("default", "llama3"):
        raise ValueError(f"it scales positions by {config.rope.kind}, which is not supported")
    if config.hidden_act != "silu":
        raise ValueError(f"its activation is {config.hidden_act}, which is not supported")
    if config.head_size % 16:
        raise ValueError(f"its attention heads have size {config.head_size}, not a multiple of 16")
    return config
