"""Rewrites reference.json: what transformers computes for the tiny models. Needs torch and transformers."""

import json
import tempfile
from pathlib import Path

import tiny
import torch
from transformers import AutoModelForCausalLM

lines = []
for family in tiny.FAMILIES:
    with tempfile.TemporaryDirectory() as folder:
        model = AutoModelForCausalLM.from_pretrained(tiny.build(Path(folder), family), dtype=torch.float32)
        scores = model(torch.tensor([tiny.SAMPLE])).logits[0, -1, :16].tolist()
    lines.append(f'"{family}": {json.dumps([round(score, 2) for score in scores])}')
Path(__file__).with_name("reference.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
