"""Converts a decoder's weights to an 8-bit ONNX graph, from embedded tokens to the last one's logits."""

import os
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper

from terret.models.embedded.caller import Caller
from terret.models.embedded.config import Config
from terret.models.embedded.weights import EMBEDDING, Floats, Weights

_DATA = "model.data"
_BLOCK = 32  # weights that share a scale
_ROWS = 256  # quantised at a time, to stay in the processor's cache
_ORT = "com.microsoft"


def convert(config: Config, weights: Weights, folder: Path, caller: Caller) -> bytes:
    """Write the tensors into `folder`, and return the graph that belongs beside them."""
    heights = {
        EMBEDDING: config.vocab_size,
        "model.layers.0.self_attn.q_proj": config.num_attention_heads * config.head_size,
        "model.layers.0.self_attn.k_proj": config.kv_heads * config.head_size,
    }
    if any(weights.shape(f"{name}.weight") != (rows, config.hidden_size) for name, rows in heights.items()):
        raise ValueError("its weights do not fit its config.json")
    with (folder / _DATA).open("wb") as data:
        graph = _Graph(config, weights, data)
        hidden = "embedded"
        for layer in range(config.num_hidden_layers):
            hidden = graph.node("Add", hidden, graph.attention(hidden, layer))
            hidden = graph.node("Add", hidden, graph.feed_forward(hidden, layer))
            caller.check()
        last = graph.norm(graph.node("Gather", hidden, graph.integers(-1), axis=1), "model.norm")
        logits = graph.linear(last, EMBEDDING if config.tie_word_embeddings else "lm_head")
        data.flush()
        os.fsync(data.fileno())
    return graph.serialise(logits)


def _quantise(rows: Floats) -> tuple[NDArray[np.uint8], Floats]:
    blocks = np.pad(rows, ((0, 0), (0, -rows.shape[1] % _BLOCK))).reshape(len(rows), -1, _BLOCK)
    scales = np.maximum(np.abs(blocks).max(axis=2) / 127, np.float32(1e-30))
    return (np.rint(blocks / scales[..., None]) + 128).astype(np.uint8), scales


class _Graph:
    def __init__(self, config: Config, weights: Weights, data: BinaryIO) -> None:
        self._config = config
        self._weights = weights
        self._data = data
        self._nodes: list[Any] = []
        self._tensors: list[TensorProto] = []

    def attention(self, hidden: str, layer: int) -> str:
        config, name = self._config, f"model.layers.{layer}.self_attn"
        normal = self.norm(hidden, f"model.layers.{layer}.input_layernorm")
        query, key, value = (self.linear(normal, f"{name}.{part}_proj") for part in "qkv")
        if f"{name}.q_norm.weight" in self._weights:
            query, key = self._norm_heads(query, f"{name}.q_norm"), self._norm_heads(key, f"{name}.k_norm")
        rotary = config.no_rope_layers is None or bool(config.no_rope_layers[layer])
        caches = [f"keys.{layer}", f"values.{layer}"]
        self._nodes.append(
            helper.make_node(
                "GroupQueryAttention",
                [query, key, value, *caches, "last", "total", *(["cos", "sin"] if rotary else [])],
                [name, *(f"new.{cache}" for cache in caches)],
                domain=_ORT,
                num_heads=config.num_attention_heads,
                kv_num_heads=config.kv_heads,
                do_rotary=int(rotary),
            )
        )
        return self.linear(name, f"{name}.o_proj")

    def feed_forward(self, hidden: str, layer: int) -> str:
        name = f"model.layers.{layer}.mlp"
        normal = self.norm(hidden, f"model.layers.{layer}.post_attention_layernorm")
        gate = self.linear(normal, f"{name}.gate_proj")
        gate = self.node("Mul", gate, self.node("Sigmoid", gate))
        return self.linear(
            self.node("Mul", gate, self.linear(normal, f"{name}.up_proj")), f"{name}.down_proj"
        )

    def linear(self, source: str, name: str) -> str:
        weight = f"{name}.weight"
        height, width = self._weights.shape(weight)
        parts = [
            _quantise(self._weights.rows(weight, slice(start, start + _ROWS)))
            for start in range(0, height, _ROWS)
        ]
        codes, scales = (self._store(np.concatenate(arrays)) for arrays in zip(*parts, strict=True))
        # Accuracy level 4 multiplies in 8-bit integers, which is where the speed comes from.
        options = {"K": width, "N": height, "bits": 8, "block_size": _BLOCK, "accuracy_level": 4}
        product = self.node("MatMulNBits", source, codes, scales, domain=_ORT, **options)
        if f"{name}.bias" not in self._weights:
            return product
        return self.node("Add", product, self._store(self._weights.rows(f"{name}.bias")))

    def norm(self, source: str, name: str) -> str:
        scale = self._store(self._weights.rows(f"{name}.weight"))
        return self.node("SimplifiedLayerNormalization", source, scale, epsilon=self._config.rms_norm_eps)

    def _norm_heads(self, source: str, name: str) -> str:
        heads = self.node("Reshape", source, self.integers(0, 0, -1, self._config.head_size))
        return self.node("Reshape", self.norm(heads, name), self.integers(0, 0, -1))

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def integers(self, *values: int) -> str:
        name = f"t{len(self._tensors)}"
        self._tensors.append(helper.make_tensor(name, TensorProto.INT64, [len(values)], values))
        return name

    def _store(self, array: NDArray[Any]) -> str:
        """Tensors lie beside the graph, which as a protobuf could hold only 2 GB."""
        self._data.write(bytes(-self._data.tell() % 4096))  # aligned, so that they can be mapped
        tensor = TensorProto(
            name=f"t{len(self._tensors)}",
            data_type=helper.np_dtype_to_tensor_dtype(array.dtype),
            dims=array.shape,
            data_location=TensorProto.EXTERNAL,
        )
        for key, value in (("location", _DATA), ("offset", self._data.tell()), ("length", array.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        self._data.write(array.data)
        self._tensors.append(tensor)
        return tensor.name

    def serialise(self, logits: str) -> bytes:
        config, describe = self._config, helper.make_tensor_value_info
        self._nodes.append(helper.make_node("Identity", [logits], ["logits"]))
        cache: list[int | str] = [1, config.kv_heads, "window", config.head_size]
        inputs = [
            describe("embedded", TensorProto.FLOAT, [1, "tokens", config.hidden_size]),
            describe("last", TensorProto.INT32, [1]),
            describe("total", TensorProto.INT32, []),
            *(
                describe(name, TensorProto.FLOAT, ["window", config.head_size // 2])
                for name in ("cos", "sin")
            ),
            *(describe(name, TensorProto.FLOAT, cache) for name in config.caches),
        ]
        outputs = [
            describe("logits", TensorProto.FLOAT, [1, 1, config.vocab_size]),
            *(describe(f"new.{name}", TensorProto.FLOAT, cache) for name in config.caches),
        ]
        graph = helper.make_graph(self._nodes, "decoder", inputs, outputs, self._tensors)
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid(_ORT, 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())
