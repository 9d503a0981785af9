"""A SmolLM model's safetensors as a GGUF file, without PyTorch."""

import json
import struct
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

SOURCE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model*.safetensors")

# SmolLM3's own template drops earlier tool calls from the history, inserts today's date, and thinks by default.
SMOLLM3_TEMPLATE = Path(__file__).with_name("smollm3.jinja")


def convert(source: Path, target: Path, quantisation: str) -> None:
    config = json.loads((source / "config.json").read_bytes())
    writer = gguf.GGUFWriter(target, config.get("model_type", "llama"))
    _describe_model(writer, config)
    _describe_tokenizer(writer, source, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in chain.from_iterable(map(_tensors, sorted(source.glob("model*.safetensors")))):
        if name.endswith("q_proj.weight"):
            weights = _interleave(weights, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            weights = _interleave(weights, config["num_key_value_heads"])
        # The embedding doubles as the output layer, which suffers most from few bits.
        kind = "F32" if weights.ndim == 1 else "Q8_0" if "embed_tokens" in name else quantisation
        dtype = gguf.GGMLQuantizationType[kind]
        packed = gguf.quants.quantize(weights, dtype)
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), packed, raw_dtype=dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _describe_model(writer: Any, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])


def _describe_tokenizer(writer: Any, source: Path, config: dict[str, Any]) -> None:
    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    added = tokenizer["added_tokens"]
    vocabulary = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    # llama.cpp leaves control tokens out of a reply, so a marker such as <tool_call> must not be one.
    kinds = {t["content"]: gguf.TokenType.CONTROL if t["special"] else gguf.TokenType.USER_DEFINED for t in added}
    tokens = sorted(vocabulary, key=vocabulary.get)
    smollm3 = config.get("model_type") == "smollm3"
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smaug-bpe" if smollm3 else "smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    if smollm3:
        writer.add_chat_template(SMOLLM3_TEMPLATE.read_text("utf-8"))
    else:
        writer.add_chat_template(json.loads((source / "tokenizer_config.json").read_bytes())["chat_template"])


def _tensors(path: Path) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Read by hand because numpy, and so the safetensors package, has no bfloat16."""
    with path.open("rb") as file:
        (size,) = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(size))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            start, end = entry["data_offsets"]
            file.seek(8 + size + start)
            halves = np.frombuffer(file.read(end - start), dtype="<u2")
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def _interleave(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """llama.cpp rotates neighbouring dimensions of a head, where transformers rotates its two halves."""
    return weights.reshape(heads, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
