"""A model with random weights, laid out as on the hub and small enough for every test."""

import json

import ml_dtypes
import numpy as np

HIDDEN, FEED_FORWARD, LAYERS, HEADS, KV_HEADS = 64, 128, 4, 4, 2
TRAINED_CONTEXT = 16384
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def config(model_type):
    return {
        "model_type": model_type,
        "hidden_size": HIDDEN,
        "intermediate_size": FEED_FORWARD,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        # Qwen3's heads are wider than hidden_size / heads.
        "head_dim": 32 if model_type == "qwen3" else HIDDEN // HEADS,
        "max_position_embeddings": TRAINED_CONTEXT,
        "rms_norm_eps": 1e-6,
        "rope_theta": 500.0,
        "vocab_size": 288,
    }


def weights(model_type):
    """Matrices hold values that Q4_0 keeps exactly, so a conversion should lose next to nothing."""
    random, settings = np.random.default_rng(0), config(model_type)
    head = settings["head_dim"]

    def matrix(rows, columns):
        values = random.integers(-7, 8, (rows, columns))
        values[:, ::32] = -8
        return values * random.choice([-1, 1], (rows, 1)) / 32

    def norm(size):
        return random.integers(6, 11, size) / 8

    tensors = {"embed_tokens": matrix(settings["vocab_size"], HIDDEN), "norm": norm(HIDDEN)}
    for index in range(LAYERS):
        layer = {
            "input_layernorm": norm(HIDDEN),
            "self_attn.q_proj": matrix(HEADS * head, HIDDEN),
            "self_attn.k_proj": matrix(KV_HEADS * head, HIDDEN),
            "self_attn.v_proj": matrix(KV_HEADS * head, HIDDEN),
            "self_attn.o_proj": matrix(HIDDEN, HEADS * head),
            "post_attention_layernorm": norm(HIDDEN),
            "mlp.gate_proj": matrix(FEED_FORWARD, HIDDEN),
            "mlp.up_proj": matrix(FEED_FORWARD, HIDDEN),
            "mlp.down_proj": matrix(HIDDEN, FEED_FORWARD) / 4,
        }
        if model_type == "qwen3":
            layer |= {"self_attn.q_norm": norm(head), "self_attn.k_norm": norm(head)}
        tensors |= {f"layers.{index}.{name}": values for name, values in layer.items()}
    return tensors


def repository(model_type="llama", template=CHATML):
    """File names and their bytes, with the weights in two shards."""
    tensors = list(weights(model_type).items())
    return {
        "README.md": b"Not needed.",
        "config.json": json.dumps(config(model_type)).encode(),
        "tokenizer.json": json.dumps(_tokenizer()).encode(),
        "tokenizer_config.json": b'{"eos_token": "<|im_end|>", "add_bos_token": false}',
        "chat_template.jinja": template.encode(),
        "model-00001-of-00002.safetensors": _safetensors(tensors[:20]),
        "model-00002-of-00002.safetensors": _safetensors(tensors[20:]),
    }


def _tokenizer():
    """Byte-level BPE in which a byte's token is its value."""
    visible = {*range(33, 127), *range(161, 173), *range(174, 256)}
    stand_ins = iter(range(256, 512))
    vocab = {chr(byte if byte in visible else next(stand_ins)): byte for byte in range(256)}
    added = [
        {"id": 257, "content": "<|im_start|>", "special": True},
        {"id": 258, "content": "<|im_end|>", "special": True},
        {"id": 259, "content": "<tool_call>", "special": False},
    ]
    return {"model": {"vocab": vocab | {"zq": 256}, "merges": [["z", "q"]]}, "added_tokens": added}


def _safetensors(tensors):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in tensors:
        raw = values.astype(ml_dtypes.bfloat16).tobytes()
        header[f"model.{name}.weight"] = {
            "dtype": "BF16",
            "shape": values.shape,
            "data_offsets": [len(data), len(data) + len(raw)],
        }
        data += raw
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data
