"""Tiny models with seeded random weights, laid out as the hub lays out real ones."""

import json

CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}CALLS<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant{{ '\\n' }}"
)
_TOOLS = "{% for tool in tools or [] %}{{ tool | tojson }}{% endfor %}"
_EACH = "{% for c in m.tool_calls %}FORM{% endfor %}"
_CALL = '{"name": "{{ c.function.name }}", "KEY": {{ c.function.arguments | tojson }}}'
TEMPLATES = {
    "text": CHATML.replace("CALLS", ""),
    "tagged": _TOOLS
    + CHATML.replace("CALLS", _EACH)
    .replace("FORM", f"<tool_call>\n{_CALL}\n</tool_call>")
    .replace("KEY", "arguments"),
    "bare": _TOOLS + CHATML.replace("CALLS", _EACH).replace("FORM", _CALL).replace("KEY", "parameters"),
}
CONTROLS = ["<|im_start|>", "<|im_end|>", "<tool_call>", "</tool_call>", "<think>", "</think>"]
HEAD = '{"name": "'
_LONG_TOKENS = [*CONTROLS, HEAD]

FAMILIES = {
    "llama": {"tie_word_embeddings": True},
    "llama3": {
        "model_type": "llama",
        "rope_scaling": {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 32,
        },
    },
    "mistral": {"sliding_window": 512},
    "qwen2": {"sliding_window": 8, "use_sliding_window": False},
    "qwen3": {"head_dim": 32, "rope_parameters": {"rope_type": "default", "rope_theta": 5e6}},
    "smollm3": {"no_rope_layers": [1, 0], "pad_token_id": None, "bos_token_id": None},
}
SAMPLE = [(7 * index * index + 3) % 256 for index in range(48)]


def token_id(text):
    return 256 + _LONG_TOKENS.index(text) if text in _LONG_TOKENS else ord(text)


def build(folder, family="qwen3", *, template=TEMPLATES["tagged"], likes=(), shards=1, **changes):
    """With `likes`, the model always picks the first of those tokens that it is allowed."""
    config = {
        "model_type": family,
        "vocab_size": 272,  # more than the tokenizer has, as in real models
        "hidden_size": 64,
        "intermediate_size": 80,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 4096,
        "rope_theta": 10000.0,
        "rms_norm_eps": 1e-6,
        "tie_word_embeddings": False,
    } | FAMILIES[family]
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config | changes))
    (folder / "tokenizer.json").write_text(json.dumps(_tokenizer()))
    (folder / "tokenizer_config.json").write_text(
        json.dumps({"eos_token": "<|im_end|>", "chat_template": template})
    )
    weights = _weights(config, likes)
    places = {name: f"model-{index % shards}.safetensors" for index, name in enumerate(weights)}
    if shards == 1:
        _save(weights, folder / "model.safetensors")
        return folder
    for file in set(places.values()):
        _save({name: weights[name] for name in weights if places[name] == file}, folder / file)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return folder


def _save(weights, path):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, array in weights.items():
        start = len(data)
        data += (array.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
        header[name] = {"dtype": "BF16", "shape": array.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    path.write_bytes(len(text).to_bytes(8, "little") + text + data)


def _weights(config, likes):
    import numpy as np

    random = np.random.RandomState(1)
    vocabulary, hidden, inner = config["vocab_size"], config["hidden_size"], config["intermediate_size"]
    head = config.get("head_dim", 16)
    shapes = {"model.embed_tokens.weight": (vocabulary, hidden), "model.norm.weight": (hidden,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (vocabulary, hidden)
    layer = {
        "input_layernorm.weight": (hidden,),
        "post_attention_layernorm.weight": (hidden,),
        "self_attn.o_proj.weight": (hidden, 4 * head),
        "mlp.gate_proj.weight": (inner, hidden),
        "mlp.up_proj.weight": (inner, hidden),
        "mlp.down_proj.weight": (hidden, inner),
    }
    for part, heads in (("q", 4), ("k", 2), ("v", 2)):
        layer[f"self_attn.{part}_proj.weight"] = (heads * head, hidden)
        if config["model_type"] == "qwen2":
            layer[f"self_attn.{part}_proj.bias"] = (heads * head,)
        if config["model_type"] == "qwen3" and part != "v":
            layer[f"self_attn.{part}_norm.weight"] = (head,)
    shapes |= {f"model.layers.{index}.{name}": shape for index in (0, 1) for name, shape in layer.items()}
    weights = {name: random.normal("norm" in name, 0.14, shape) for name, shape in shapes.items()}
    if likes:
        weights["model.embed_tokens.weight"][:, 0] = 1000
        for rank, text in enumerate(reversed(likes)):
            weights["lm_head.weight"][token_id(text), 0] = 2 + rank
    return weights


def _tokenizer():
    """One token a byte, in the alphabet of byte-level BPE."""
    visible = {*range(33, 127), *range(161, 173), *range(174, 256)}
    stand_ins = iter(range(256, 512))
    letters = [chr(byte if byte in visible else next(stand_ins)) for byte in range(256)]
    level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False, "use_regex": False}
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    vocabulary = {letter: byte for byte, letter in enumerate(letters)}
    vocabulary |= {text: token_id(text) for text in CONTROLS}
    vocabulary["".join(letters[ord(letter)] for letter in HEAD)] = token_id(HEAD)
    return {
        "version": "1.0",
        "added_tokens": [
            {"id": token_id(text), "content": text, "special": "|" in text} | flags for text in CONTROLS
        ],
        "pre_tokenizer": level,
        "decoder": level,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": []},
    }
