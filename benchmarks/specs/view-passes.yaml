# BatchNorm over an image's views: one joint pass, or a pass for each? Judged on validation.
#   raydg search benchmarks/specs/view-passes.yaml data.root=~/data/pacs64 --out results/passes
#   raydg best results/passes
# Over four seeds of 50 steps, source validation is 42.4 ± 1.8% for joint and 44.5 ± 1.4% for separate, and the
# loss 1.56 ± 0.02 and 1.60 ± 0.03. Joint is the default, since prediction uses one set of statistics.
data: {root: ~/data/pacs64, name: pacs64, image_size: 64, max_per_class: 16}
recipe: general
methods:
  - {name: faft, label: joint}
  - {name: faft, label: separate, train: {view_passes: separate}}
targets: [photo]
# The recipe's probe would fix BatchNorm's statistics, and then the two would be the same.
train: {weights: a1_in1k, head_init: random, steps: 50, batch_size: 16, lr: 0.0015, augment: none, eval_every: 50}
space: {k: 1}
search: {seeds: 4}
