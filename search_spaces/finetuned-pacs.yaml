# ERM, FAFT and FAGT on all of PACS, fine-tuning the ResNet-18 of Nguyen et al., cut down to two CPU cores.
# How near to their Table 1 do two epochs at 112 px come? Does the front door beat ERM in as many steps?
#   raydg search finetuned-pacs data.root=~/data/PACS --out results/finetuned-pacs
# 24 runs, in about two hours on two cores with train.precision=bfloat16, if the CPU has those instructions.
name: finetuned-pacs
data: {root: ~/data/PACS, name: pacs, image_size: 112}
recipe: fast-pacs
methods: [erm, faft, fagt]
train:
  backbone: "hf://microsoft/resnet-18"
  epochs: 2
  optimizer: adamw   # the paper's SGD is too slow for two epochs
  lr: 2e-4
style: {encoder: resnet18, steps: 500}
space: {k: 1}   # the paper has 3, at two to three times the cost; α, β and η are the paper's
search: {trials: 1, seeds: 2}
