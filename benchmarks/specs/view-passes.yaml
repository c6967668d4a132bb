# BatchNorm over an image's views: one joint pass, or a pass for each? Judged on validation.
#   raydg search benchmarks/specs/view-passes.yaml data.root=~/data/pacs64 --out results/passes
#   raydg best results/passes
data: {root: ~/data/pacs64, name: pacs64, image_size: 64, max_per_class: 16}
recipe: general
methods:
  - {name: faft, label: joint}
  - {name: faft, label: separate, train: {view_passes: separate}}
targets: [photo]
train: {weights: a1_in1k, steps: 50, batch_size: 16, lr: 0.0015, augment: none, eval_every: 50}
space: {k: 1}
search: {seeds: 4}
