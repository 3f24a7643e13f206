"""Download SmolVLM-256M-Instruct and turn it into GGUF at Q8_0, without torch.

usage: smolvlm.py MODEL_DIR DOWNLOAD_DIR      (exits with 3 when the hub will not give the model)
"""

import json
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import model_folder
import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError

REPOSITORY = "HuggingFaceTB/SmolVLM-256M-Instruct"
FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"]
HUB_REFUSED = 3
Q8 = gguf.GGMLQuantizationType.Q8_0


def weights(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """Yield (name, float32 array) from a safetensors file that holds bfloat16."""
    raw = np.memmap(path, np.uint8, "r")
    start = 8 + int(raw[:8].view("<u8")[0])
    for name, entry in json.loads(bytes(raw[8:start])).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16", name
            lo, hi = entry["data_offsets"]
            halves = raw[start + lo : start + hi].view("<u2")
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def store(out: gguf.GGUFWriter, names: gguf.TensorNameMap, source_name: str, array: np.ndarray) -> None:
    name = names.get_name(source_name, (".weight", ".bias"))
    assert name is not None, source_name
    if array.ndim == 2 and "position" not in name:
        out.add_tensor(name, gguf.quantize(array, Q8), raw_dtype=Q8)
    else:
        out.add_tensor(name, array)


def describe_text(out: gguf.GGUFWriter, source: Path, config: dict[str, Any]) -> None:
    out.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    out.add_block_count(config["num_hidden_layers"])
    out.add_context_length(config["max_position_embeddings"])
    out.add_embedding_length(config["hidden_size"])
    out.add_feed_forward_length(config["intermediate_size"])
    out.add_head_count(config["num_attention_heads"])
    out.add_head_count_kv(config["num_key_value_heads"])
    out.add_rope_freq_base(config["rope_theta"])
    out.add_rope_dimension_count(config["head_dim"])
    out.add_layer_norm_rms_eps(config["rms_norm_eps"])
    out.add_vocab_size(config["vocab_size"])

    tokenizer = json.loads((source / "tokenizer.json").read_bytes())
    words = {i: word for word, i in tokenizer["model"]["vocab"].items()}
    control = {token["id"]: token["content"] for token in tokenizer["added_tokens"]}
    ids = range(config["vocab_size"])
    out.add_tokenizer_model("gpt2")
    out.add_tokenizer_pre("smollm")
    out.add_token_list([control.get(i) or words[i] for i in ids])
    out.add_token_types([gguf.TokenType.CONTROL if i in control else gguf.TokenType.NORMAL for i in ids])
    gguf.SpecialVocab(source, load_merges=True).add_to_gguf(out, quiet=True)


def describe_vision(out: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    eye = config["vision_config"]
    out.add_clip_has_vision_encoder(True)
    out.add_clip_projector_type("idefics3")
    out.add_vision_projection_dim(config["text_config"]["hidden_size"])
    out.add_vision_projector_scale_factor(config["scale_factor"])
    out.add_vision_image_size(eye["image_size"])
    # The publisher cuts a picture into as many as 17 tiles. One is enough, and bearable on a CPU.
    out.add_vision_preproc_image_size(0)
    out.add_vision_patch_size(eye["patch_size"])
    out.add_vision_embedding_length(eye["hidden_size"])
    out.add_vision_feed_forward_length(eye["intermediate_size"])
    out.add_vision_block_count(eye["num_hidden_layers"])
    out.add_vision_head_count(eye["num_attention_heads"])
    out.add_vision_attention_layernorm_eps(eye["layer_norm_eps"])
    out.add_vision_image_mean([0.5] * 3)
    out.add_vision_image_std([0.5] * 3)
    out.add_vision_use_gelu(True)


def convert(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_bytes())
    text, vision = gguf.GGUFWriter(None, "llama"), gguf.GGUFWriter(None, "clip")
    describe_text(text, source, config["text_config"])
    describe_vision(vision, config)

    text_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["text_config"]["num_hidden_layers"])
    vision_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.MMPROJ, config["vision_config"]["num_hidden_layers"])
    head = config["text_config"]["head_dim"]
    for name, array in weights(source / "model.safetensors"):
        if "vision_model" in name or "connector" in name:
            store(vision, vision_names, name, array)
            continue
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp rotates neighbouring rows of a head; the checkpoint pairs row i with row i + head/2.
            order = np.arange(len(array)).reshape(-1, 2, head // 2).transpose(0, 2, 1).ravel()
            array = array[order]
        store(text, text_names, name.replace("text_model.", ""), array)
    model_folder.write(target, text, vision)


def main(target: Path, downloads: Path) -> None:
    if model_folder.is_complete(target):
        return
    print(f"Downloading {REPOSITORY} (517 MB) and converting it into {target}", file=sys.stderr)
    try:
        for name in FILES:
            hf_hub_download(REPOSITORY, name, local_dir=downloads)
    except (EntryNotFoundError, HfHubHTTPError) as error:
        print(f"error: cannot get {REPOSITORY}: {error}\nCheck the network, HF_ENDPOINT and HF_TOKEN.", file=sys.stderr)
        sys.exit(HUB_REFUSED)
    convert(downloads, target)
    shutil.rmtree(downloads)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
