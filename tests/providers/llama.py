"""A real model: SmolLM2-135M-Instruct under llama.cpp or Ollama. It proves the plumbing, not judgement."""

import contextlib
import json
import os
import struct
import subprocess
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

from tests.servers.process import INSTALLED, Process, answers, find_program, free_port, scratch_folder

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = Path(__file__).with_name("tool_calls.jinja")  # the model's own has no tools


def model_file():
    """The first use downloads 270 MB."""
    model = INSTALLED / "models" / "smollm2-135m-q8.gguf"
    if not model.exists():
        model.parent.mkdir(parents=True, exist_ok=True)
        partial = model.with_suffix(f".{os.getpid()}")
        convert(partial)
        partial.replace(model)
    return model


@contextlib.contextmanager
def run_ollama():
    """Yields the URL of a server that has the model as `smol`, with its cloud features off."""
    program, url = find_program("ollama"), f"http://127.0.0.1:{free_port()}"
    with scratch_folder("ollama") as folder:
        env = {"HOME": str(folder), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
        template = TEMPLATE.with_suffix(".gotmpl").read_text()
        (folder / "Modelfile").write_text(
            f'FROM {model_file()}\nTEMPLATE """{template}"""\nPARAMETER num_thread 1'
        )
        with Process([program, "serve"], folder / "log", answers(url), env=env):
            subprocess.run([program, "create", "smol"], cwd=folder, env=env, check=True, capture_output=True)
            yield url


@contextlib.contextmanager
def run_llama():
    """Yields the base URL."""
    program, model, port = find_program("llama-server"), model_file(), free_port()
    argv = [program, "--model", model, "--jinja", "--chat-template-file", TEMPLATE, "--host", "127.0.0.1"]
    argv += ["--port", port, "--ctx-size", 4096, "--parallel", 1, "--threads", 1]
    url = f"http://127.0.0.1:{port}"
    with scratch_folder("llama") as folder, Process(argv, folder / "log", answers(f"{url}/health")):
        yield f"{url}/v1"


def convert(target):
    """Hugging Face's files to GGUF. llama.cpp's own converter needs PyTorch."""
    config = _read("config.json")
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    _add_tokenizer(writer, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in _tensors():
        if count := heads.get(
            name.split(".")[-2]
        ):  # llama.cpp rotates neighbours, Hugging Face rotates halves
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        kind = gguf.GGMLQuantizationType.Q8_0 if weights.ndim == 2 else gguf.GGMLQuantizationType.F32
        writer.add_tensor(names.get_name(name, (".weight",)), gguf.quantize(weights, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _read(name):
    return json.loads(Path(hf_hub_download(REPOSITORY, name)).read_bytes())


def _add_tokenizer(writer, config):
    tokenizer = _read("tokenizer.json")
    ids, control = tokenizer["model"]["vocab"], {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if t in control else gguf.TokenType.NORMAL for t in tokens]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _tensors():
    """The safetensors library cannot give NumPy a bfloat16, which is the top half of a float32."""
    with open(hf_hub_download(REPOSITORY, "model.safetensors"), "rb") as file:
        [length] = struct.unpack("<Q", file.read(8))
        header = json.loads(file.read(length))
        header.pop("__metadata__", None)
        for name, entry in header.items():
            assert entry["dtype"] == "BF16"
            start, end = entry["data_offsets"]
            file.seek(8 + length + start)
            halves = np.frombuffer(file.read(end - start), np.uint16)
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
