# α, β, η, K and queue size on white blood cells from four laboratories, beside multiview and an equally
# tuned ERM, on a frozen DINOv2-S. Do views pay, or would their passes be better spent on larger images?
#   raydg search five-params-blood4 data.root=~/data/blood4 --out results/five-params-blood4
# At most 2,080 runs, in roughly 30 minutes on two cores with bfloat16 instructions. multiview gains 11 points
# of balanced accuracy, which `raydg table --metric balanced` shows. docs/results.md describes the data.
name: five-params-blood4
data: {root: ~/data/blood4, name: blood4, image_size: 112}
methods:
  - erm
  - {name: erm, label: erm-280, image_size: 280}   # 6.25 times the pixels, for multiview's six passes
  - {name: multiview, space: {alpha: 0.75, eta: 1.0}}   # these two act only on styled kinds
  - fagt-ccm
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
# Source validation favours weak views, so each trial is judged on sources that it did not train on.
search: {trials: 4, seeds: 10, sampler: random, racing: true, objective: lodo_balanced}
