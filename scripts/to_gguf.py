"""Turns a Llama-style model from Hugging Face into a GGUF file of 32-bit floats.

Usage: to_gguf.py REPO OUTPUT

It covers what the tests' model needs: one safetensors file and SmolLM's byte-level vocabulary.
OUTPUT appears only once it is whole.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16, which the weights are stored in)
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file


def main() -> None:
    parser = argparse.ArgumentParser(description="Convert a SmolLM model to GGUF.")
    parser.add_argument("repo", help="the model's name on Hugging Face")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()

    def fetch_json(name: str) -> Any:
        return json.loads(Path(hf_hub_download(args.repo, name)).read_bytes())

    config = fetch_json("config.json")
    partial = args.output.with_suffix(".partial")
    writer = gguf.GGUFWriter(partial, "llama")
    writer.add_name(args.repo.rpartition("/")[2])
    add_shape(writer, config)
    add_vocabulary(writer, config, fetch_json("tokenizer.json"))
    writer.add_chat_template(fetch_json("tokenizer_config.json")["chat_template"])
    add_weights(writer, config, load_file(hf_hub_download(args.repo, "model.safetensors")))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(args.output)


def add_shape(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_vocabulary(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.__getitem__)
    special = {token["content"] for token in tokenizer["added_tokens"] if token["special"]}
    merges = tokenizer["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in special else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer: gguf.GGUFWriter, config: dict[str, Any], weights: dict[str, NDArray[Any]]) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, stored in weights.items():
        gguf_name = names.get_name(name, try_suffixes=(".weight",))
        if gguf_name is None:
            raise SystemExit(f"error: {name} is not a tensor of a Llama model; convert it with llama.cpp")
        # conda-forge builds llama.cpp without F16C, so it runs 16-bit weights at under half the speed.
        tensor = stored.astype(np.float32)
        if name.endswith("q_proj.weight"):
            tensor = interleave(tensor, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            tensor = interleave(tensor, config["num_key_value_heads"])
        writer.add_tensor(gguf_name, tensor)


def interleave(tensor: NDArray[Any], heads: int) -> NDArray[Any]:
    """Reorders each head's rows: transformers rotates row i with i + half, llama.cpp with its neighbour."""
    return tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)


if __name__ == "__main__":
    main()
