"""A SmolLM2 or SmolLM3 model (Hugging Face, Apache 2.0), converted to an 8-bit GGUF file."""

import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from evalkit.errors import EvalkitError

MODEL = "SmolLM2-1.7B-Instruct"
LARGER_MODEL = "SmolLM3-3B"
DOWNLOAD_GB = {MODEL: 3.4, LARGER_MODEL: 6.2, "SmolLM2-135M-Instruct": 0.3}


def ensure_weights(folder: Path, model: str = MODEL) -> Path:
    """The converted file in `folder`. It appears only once it is whole."""
    weights = folder / f"{model}-Q8_0.gguf"
    if weights.exists():
        return weights
    folder.mkdir(parents=True, exist_ok=True)
    repository, size = f"HuggingFaceTB/{model}", DOWNLOAD_GB[model]
    needed = size * 1.6  # the download, which is deleted afterwards, and the converted file
    if (free := shutil.disk_usage(folder).free / 1e9) < needed:
        raise EvalkitError(f"The model needs {needed:.1f} GB of disk to set up, and {folder} has {free:.1f} GB free.")
    with TemporaryDirectory(dir=folder, prefix="download-") as temporary:
        source = Path(temporary)
        print(f"Downloading {repository} ({size} GB) from Hugging Face. This happens once.", flush=True)
        _download(repository, source)
        print(f"Converting it to {weights}.", flush=True)
        _convert(source, source / weights.name)
        (source / weights.name).replace(weights)
    return weights


def _download(repository: str, folder: Path) -> None:
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(repository, local_dir=folder, allow_patterns=["config.json", "tokenizer.json", "model*"])
    except Exception as error:  # the hub's errors and its HTTP client's have no common base
        raise EvalkitError(
            f"Cannot download {repository}. The demo needs to reach huggingface.co once, "
            f"and needs no account there. ({error})"
        ) from None


def _convert(source: Path, target: Path) -> None:
    import gguf

    config = json.loads((source / "config.json").read_text(encoding="utf-8"))
    out = gguf.GGUFWriter(target, config["model_type"])
    _add_architecture(out, config)
    _add_tokenizer(out, config, json.loads((source / "tokenizer.json").read_text(encoding="utf-8")))
    for file in sorted(source.glob("*.safetensors")):
        _add_tensors(out, config, file)
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def _add_architecture(out: Any, config: dict[str, Any]) -> None:
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_block_count(config["num_hidden_layers"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])


def _add_tokenizer(out: Any, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    from gguf import TokenType

    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    vocabulary = sorted(ids, key=ids.get)
    types = {token["id"]: TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED for token in added}
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre({"llama": "smollm", "smollm3": "smaug-bpe"}[config["model_type"]])
    out.add_token_list(vocabulary)
    out.add_token_types([types.get(i, TokenType.NORMAL) for i in range(len(vocabulary))])
    out.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    out.add_bos_token_id(config["bos_token_id"])
    out.add_eos_token_id(config["eos_token_id"])
    out.add_add_bos_token(False)


def _add_tensors(out: Any, config: dict[str, Any], file: Path) -> None:
    import gguf
    import ml_dtypes  # noqa: F401  (teaches NumPy bfloat16)
    from safetensors import safe_open

    eight_bits = gguf.GGMLQuantizationType.Q8_0
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])  # SmolLM3 names them alike
    rotary_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with safe_open(file, "numpy") as tensors:
        for name in tensors.offset_keys():
            tensor = tensors.get_tensor(name).astype("float32")
            if heads := rotary_heads.get(name.split(".")[-2]):
                # llama.cpp interleaves the two rotary halves of each head.
                tensor = tensor.reshape(heads, 2, -1, tensor.shape[1]).swapaxes(1, 2).reshape(tensor.shape)
            new_name = names.get_name(name, try_suffixes=(".weight",))
            if tensor.ndim == 1:
                out.add_tensor(new_name, tensor)
            else:
                out.add_tensor(new_name, gguf.quantize(tensor, eight_bits), raw_dtype=eight_bits)
