# Backbones, sizes and methods compete on all of PACS, within a time limit. It needs no GPU.
#   raydg search across-pacs data.root=~/data/PACS --out results/across-pacs
# At most 500 runs, in roughly 90 minutes on two cores with bfloat16 instructions.
name: across-pacs
data: {root: ~/data/PACS, name: pacs}
methods:
  - {name: erm, label: probe, train: {neck: 0, head_init: probe, steps: 0}, space: {}}
  - name: erm
    space: {lr: {low: 1e-4, high: 1e-2, log: true}, weight_decay: {low: 1e-3, high: 10.0, log: true}}
backbones:
  - {backbone: resnet50, frozen: true, image_size: 112}
  - {backbone: "hf://facebook/dinov2-small", frozen: true, image_size: 112}
  - {backbone: "hf://facebook/dinov2-small", frozen: true, image_size: 224}
  - {backbone: "hf://facebook/dinov2-base", frozen: true, image_size: 112}
  - {backbone: "hf://facebook/dinov2-base", frozen: true, image_size: 224}
search: {across: true, cautious: true, trials: 4, seeds: 5, max_hours: 3}
