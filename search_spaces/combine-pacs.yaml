# What do an ensemble and a soup gain over the mean single run? A ResNet-18 is fine-tuned on PACS from
# one probed head, with DiWA's mild settings, at a size for two CPU cores.
#   raydg search combine-pacs data.root=~/data/PACS --out results/combine-pacs
# 24 runs, in about 35 minutes on two cores. Each combination gains 1.7 points on a single run's 58.2%.
name: combine-pacs
data: {root: ~/data/PACS, name: pacs, image_size: 112, max_per_class: 40}
recipe: general
methods: [erm]
train:
  backbone: "hf://microsoft/resnet-18"
  head_init: probe
  keep_probe: false   # every member is fine-tuned, even where the probe validates better
  freeze_bn: true
  lr: 5e-5
  epochs: 3
space: {}
search: {trials: 1, seeds: 1, confirm_seeds: 5, combine: [ensemble, soup]}
