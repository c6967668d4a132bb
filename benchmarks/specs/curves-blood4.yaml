# Every step of every seed of every trial, for early stopping to be replayed on.
#   raydg search benchmarks/specs/curves-blood4.yaml data.root=~/data/blood4 --out results/curves-blood4
data: {root: ~/data/blood4, name: blood4, image_size: 112, val_fraction: 0.2}
methods:
  - {name: multiview, space: {beta: {low: 0.0, high: 0.9}, kinds: [camera+zoom+levels, camera, zoom+levels]}}
targets: [barcelona]
train: {backbone: "hf://facebook/dinov2-small", frozen: true}
space: {lr: {low: 1e-4, high: 1e-2, log: true}}
search: {trials: 30, sampler: random}
