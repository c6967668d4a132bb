# α, β, η, K and queue size on a frozen DINOv2-S, beside multiview and an equally tuned ERM. Do views pay?
# Does tuning? Which objective picks best? docs/results.md describes the data, and runs this on PACS too.
#   raydg search five-params-blood4 data.root=~/data/blood4 --out results/blood4
# 1,160 runs, in about 60 minutes on two cores.
name: five-params-blood4
data: {root: ~/data/blood4, image_size: 112}
methods:
  - erm
  - {name: erm, label: erm-224, image_size: 224}   # four times the pixels, as another way to spend passes
  - faft
  - fagt-ccm
  - {name: multiview, space: {alpha: 0.75, eta: 1.0}}   # these two act only on styled kinds
train: {backbone: "hf://facebook/dinov2-small", frozen: true, balance_classes: true}
style: {alphas: [1.0], steps: 100}
space:
  alpha: {low: 0.2, high: 1.0, step: 0.05}
  beta: {low: 0.0, high: 0.9}
  eta: {low: 0.0, high: 1.0}
  k: [1, 2, 3]
  queue_size: {low: 96, high: 384, log: true}
  kinds: [camera+zoom+levels, camera, zoom+levels]
  lr: {low: 1e-4, high: 1e-2, log: true}
# Random trials, no racing and both kinds of run for each, so that every objective picks among the same.
search: {trials: 6, seeds: 2, sampler: random, objective: lodo_balanced, lodo: true, confirm_seeds: 10}
