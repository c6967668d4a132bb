"""How commit 373fda6 wrote this folder. Never write it again with later code.

With that commit installed, this script ran in a folder that held the two specs, the example
method of commit 5445842, and `shapes/` from `write_shapes` in test_format_1.py. It made two tiny
transformers backbones, ran both searches on Ray, and kept their tables and every model's
predictions. Ray's log and the lock files were then removed.
"""

from pathlib import Path

import pandas as pd
import torch
import transformers

import raydg

torch.manual_seed(0)
dinov2 = transformers.Dinov2Config(
    hidden_size=16,
    num_hidden_layers=1,
    num_attention_heads=2,
    mlp_ratio=1,
    image_size=16,
    patch_size=4,
    initializer_range=0.2,
)
resnet = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 8], depths=[1, 1])
transformers.Dinov2Model(dinov2).save_pretrained("dinov2")
transformers.ResNetForImageClassification(resnet).save_pretrained("resnet")
for backbone in ("dinov2", "resnet"):
    processor = transformers.ViTImageProcessor(image_mean=[0.2, 0.3, 0.4], image_std=[0.3] * 3)
    processor.save_pretrained(backbone)

predictions = {}
for folder in ("single", "combined"):
    raydg.run_search(f"{folder}.yaml", folder)
    raydg.domain_table(folder).to_csv(f"{folder}.csv", index=False)
    for model in sorted(Path(folder).glob("models/*/blue")):
        if any(model.glob("trial-*")):
            images = [f"shapes/blue/{['upright', 'flat'][n % 2]}/{n}.png" for n in range(8)]
            predictions[str(model)] = raydg.load_model(model).predict(images)
pd.concat(predictions, names=["model"]).to_csv("predictions.csv")
