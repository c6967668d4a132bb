# multiview against an equally tuned ERM on a sample of PACS, by the protocol of five-params-blood4.
#   raydg search multiview-pacs data.root=~/data/PACS --out results/multiview-pacs
# At most 600 runs, in roughly 7 minutes on two cores with bfloat16 instructions. multiview gains 3 points,
# and larger images gain 16.
name: multiview-pacs
data: {root: ~/data/PACS, name: pacs, image_size: 112, max_per_class: 16}
methods:
  - erm
  - {name: erm, label: erm-280, image_size: 280}   # 6.25 times the pixels, for multiview's six passes
  - multiview
train: {backbone: "hf://facebook/dinov2-small", frozen: true, balance_classes: true}
space:
  beta: {low: 0.0, high: 0.9}
  k: [1, 2, 3]
  kinds: [camera+zoom+levels, camera, zoom+levels]
  lr: {low: 1e-4, high: 1e-2, log: true}
search: {trials: 3, seeds: 5, sampler: random, racing: true, objective: lodo_balanced}
