# The front-door methods against their controls, on a small ConvNet and a part of digits4, which
# benchmarks/specs/every-method.yaml describes. Digits-DG has the same layout.
#   raydg search digits4-study data.root=~/data/digits4 --out results/digits4
# At most 880 runs, in roughly one to two hours on two cores. ERM averages 58.9%, and only FAGT beats it,
# by 3.4 ± 1.6 points. Shifted validation picks no better than plain.
name: digits4-study
data: {root: ~/data/digits4, name: digits4, image_size: 16, max_per_class: 60}
recipe: general-convnet
methods: [erm, erm-avg, fast, faft, fagt, ccm, fagt-ccm]
train:
  width: 32
  steps: 300
  batch_size: 32
  optimizer: adam
  lr: 0.003
  augment: none
  checkpoint: last
  eval_every: 300
style: {encoder: tiny, steps: 500}
space:
  alpha: {low: 0.2, high: 1.0, step: 0.05}
  beta: {low: 0.0, high: 0.9}
  eta: {low: 0.0, high: 1.0}
  k: [1, 2]
  queue_size: {low: 48, high: 384, log: true}
search: {trials: 4, seeds: 10, objective: val_shifted, racing: true}
resources: {cpus_per_run: 1}
