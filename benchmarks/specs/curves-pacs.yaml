# Every step of every seed of every trial, for early stopping to be replayed on.
#   raydg search benchmarks/specs/curves-pacs.yaml data.root=~/data/PACS --out results/curves-pacs
data: {root: ~/data/PACS, name: pacs, image_size: 112, max_per_class: 16}
methods:
  - {name: faft, space: {beta: {low: 0.0, high: 0.9}, k: 1}}
  - {name: irm, space: {irm_weight: {low: 0.1, high: 1000.0, log: true}, irm_warmup: {low: 0.0, high: 0.8}}}
targets: [sketch]
train: {backbone: "hf://facebook/dinov2-small", frozen: true}
space: {lr: {low: 1e-4, high: 1e-2, log: true}}
search: {trials: 30, sampler: random}
