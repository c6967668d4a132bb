# The four trainings of benchmarks/ladder.py, at a size that two CPU cores afford.
#   python -m benchmarks.ladder --root ~/data/PACS --out ladder-runs.csv
data: {root: ~/data/PACS, name: pacs, image_size: 64}
recipe: fast-pacs
methods:
  - {name: erm, label: flip, train: {augment: flip}}
  - {name: erm, label: jitter}
  - {name: fagt, label: views, space: {front_door: none, k: 1}}
  - {name: fagt, label: mixture, space: {front_door: both, k: 1}}
targets: [art_painting, sketch]
train:
  backbone: "hf://microsoft/resnet-18"
  steps: 99
  eval_every: 33
  optimizer: adamw
  lr: 6e-4
  precision: bfloat16
style: {encoder: resnet18, steps: 500}
space: {}
search: {trials: 1, seeds: 5}
resources: {cpus_per_run: 1}
