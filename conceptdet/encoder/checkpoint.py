"""Reading a DINOv2 checkpoint in the transformers library's layout into the network's own.

The result is flat arrays and nothing else: sizes follow from their shapes, and the few numbers
that do not are arrays too.
"""

import re
from collections.abc import Callable
from typing import Annotated, Literal, TypeVar

import msgspec
import numpy as np
import safetensors

from conceptdet.blocks import Arrays
from conceptdet.config.settings import Count, Positive
from conceptdet.errors import InputError

Read = Callable[[str], bytes]
File = TypeVar("File")


class _Config(msgspec.Struct):
    """The defaults are the library's, which leaves them out of some files."""

    model_type: Literal["dinov2", "dinov2_with_registers"]
    hidden_act: Literal["gelu"] = "gelu"
    num_hidden_layers: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 12
    num_attention_heads: Count = 12
    layer_norm_eps: Positive = 1e-6


class _Preprocessing(msgspec.Struct):
    image_mean: float | Annotated[list[float], msgspec.Meta(min_length=1)] = msgspec.field(
        default_factory=lambda: [0.485, 0.456, 0.406]
    )
    image_std: Positive | Annotated[list[Positive], msgspec.Meta(min_length=1)] = msgspec.field(
        default_factory=lambda: [0.229, 0.224, 0.225]
    )
    do_normalize: bool = True


class _Shards(msgspec.Struct):
    weight_map: dict[str, Annotated[str, msgspec.Meta(pattern=r"^[\w.-]+\.safetensors\Z")]]


def read_checkpoint(name: str, read: Read) -> Arrays:
    """`read` gives a file's bytes or raises FileNotFoundError; `name` is for messages."""
    try:
        config = _parse(read, "config.json", _Config)
        try:
            preprocessing = _parse(read, "preprocessor_config.json", _Preprocessing)
        except FileNotFoundError:
            preprocessing = _Preprocessing()
        arrays = _rearrange(_tensors(read), config, preprocessing)
    except FileNotFoundError:
        problem = "it needs config.json and model.safetensors"
    except KeyError as error:
        problem = f"it has no tensor {error}"
    except (ValueError, safetensors.SafetensorError) as error:
        problem = str(error)
    else:
        return arrays
    raise InputError(
        f"{name} is not a usable DINOv2 checkpoint: {problem}. Set encoder.weights to one that "
        "the transformers library saved, such as facebook/dinov2-small"
    )


def _parse(read: Read, file: str, schema: type[File]) -> File:
    try:
        return msgspec.json.decode(read(file), type=schema)
    except msgspec.DecodeError as error:
        raise ValueError(f"{file}: {str(error).replace('$.', '')}") from None


def _tensors(read: Read) -> Arrays:
    try:
        return _decode(read("model.safetensors"))
    except FileNotFoundError:
        files = _parse(read, "model.safetensors.index.json", _Shards).weight_map.values()
        return {k: v for file in sorted(set(files)) for k, v in _decode(read(file)).items()}


def _decode(data: bytes) -> Arrays:
    """The floating-point tensors as float32, without the prefix that a classifier gives them."""
    tensors = {}
    for name, tensor in safetensors.deserialize(data):
        if tensor["dtype"] == "BF16":
            values = (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4")
        elif dtype := {"F16": "<f2", "F32": "<f4", "F64": "<f8"}.get(tensor["dtype"]):
            values = np.frombuffer(tensor["data"], dtype).astype(np.float32, copy=False)
        else:
            continue
        if not np.isfinite(values).all():
            raise ValueError(f"{name} holds values that are not finite")
        tensors[re.sub(r"^dinov2(_with_registers)?\.", "", name)] = values.reshape(tensor["shape"])
    return tensors


def _rearrange(tensors: Arrays, config: _Config, preprocessing: _Preprocessing) -> Arrays:
    patch = tensors["embeddings.patch_embeddings.projection.weight"]
    positions = tensors["embeddings.position_embeddings"][0]
    width, channels = patch.shape[:2]
    side = int(np.sqrt(len(positions) - 1))
    if width % config.num_attention_heads or channels not in (1, 3):
        raise ValueError("its tensors do not have the shapes that config.json implies")
    mean, std = (
        (preprocessing.image_mean, preprocessing.image_std)
        if preprocessing.do_normalize
        else (0, 1)
    )
    registers = tensors.get("embeddings.register_tokens", np.zeros((1, 0, width), np.float32))
    arrays = {
        "heads": np.array([config.num_attention_heads]),
        "epsilon": np.array([config.layer_norm_eps]),
        "mean": np.broadcast_to(np.array(mean, np.float32), 3)[:channels],
        "std": np.broadcast_to(np.array(std, np.float32), 3)[:channels],
        "leading": np.concatenate(
            [tensors["embeddings.cls_token"][0] + positions[0], registers[0]]
        ),
        "positions": positions[1:].reshape(side, side, width),
        "patch/kernel": patch.transpose(2, 3, 1, 0),
        "patch/bias": tensors["embeddings.patch_embeddings.projection.bias"],
        "norm/scale": tensors["layernorm.weight"],
        "norm/bias": tensors["layernorm.bias"],
    }
    for number in range(config.num_hidden_layers):
        block = _block(tensors, f"encoder.layer.{number}.")
        arrays |= {f"blocks/{number}/{key}": value for key, value in block.items()}
    return {key: np.ascontiguousarray(value) for key, value in arrays.items()}


def _block(tensors: Arrays, prefix: str) -> Arrays:
    """Query, key and value become one product, and each layer scale joins the product before it."""
    is_gated = f"{prefix}mlp.weights_in.weight" in tensors
    layers = {
        "qkv": ([f"attention.attention.{part}" for part in ("query", "key", "value")], None),
        "mix": (["attention.output.dense"], "layer_scale1"),
        "widen": (["mlp.weights_in" if is_gated else "mlp.fc1"], None),
        "narrow": (["mlp.weights_out" if is_gated else "mlp.fc2"], "layer_scale2"),
    }
    block: Arrays = {}
    for layer, (parts, scaled_by) in layers.items():
        kernel = np.concatenate([tensors[f"{prefix}{part}.weight"] for part in parts]).T
        no_bias = np.zeros(kernel.shape[1] // len(parts), np.float32)
        bias = np.concatenate([tensors.get(f"{prefix}{part}.bias", no_bias) for part in parts])
        scale = tensors[f"{prefix}{scaled_by}.lambda1"] if scaled_by else np.float32(1)
        block |= {f"{layer}/kernel": kernel * scale, f"{layer}/bias": bias * scale}
    for norm in ("norm1", "norm2"):
        block[f"{norm}/scale"] = tensors[f"{prefix}{norm}.weight"]
        block[f"{norm}/bias"] = tensors[f"{prefix}{norm}.bias"]
    return block
