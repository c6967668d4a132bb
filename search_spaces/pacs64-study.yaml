# The front door on a pretrained ResNet-18, with PACS at 64 px and 30 steps a run.
# It tests the objectives on the strength of stylisation, so no trial is raced: each gets ten seeds.
#   raydg search pacs64-study data.root=~/data/pacs64 --out results/pacs64
# 480 runs, in about 70 minutes on two cores. The networks are undertrained: ERM averages 37.8% and FAST
# 39.9%. No method can be told from ERM, and shifted validation picks no better than plain.
name: pacs64-study
data: {root: ~/data/pacs64, name: pacs64, image_size: 64, max_per_class: 16}
recipe: general
methods:
  - erm
  - erm-avg
  - {name: fast, space: {alpha: [0.1, 0.4, 0.7, 1.0]}}
  - {name: faft, space: {eta: [0.1, 0.4, 0.7, 1.0]}}
  - fagt
  - ccm
train:
  weights: a1_in1k
  head_init: random   # the figures above are for this start, not for the recipe's probe
  steps: 30
  batch_size: 16
  optimizer: sgd
  lr: 0.01
  augment: none
  freeze_bn: true
  checkpoint: last
  eval_every: 30
style: {encoder: resnet18, steps: 500}
space: {k: 1}
search: {trials: 4, seeds: 10, sampler: grid, objective: val_shifted}
resources: {cpus_per_run: 1}
