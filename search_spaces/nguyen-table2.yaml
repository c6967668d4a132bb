# Table 2 of Nguyen et al. on PACS: FAGT's views as plain augmentation, its mixture in training
# only, and in inference too. For another benchmark, change data and recipe.
#   raydg search nguyen-table2 data.root=~/data/PACS --out results/nguyen-table2
# 120 runs: expect roughly 100 GPU-hours.
name: nguyen-table2
data: {root: ~/data/PACS, name: pacs}
recipe: fast-pacs
methods:
  - {name: fagt, label: fagt-augmentation, space: {front_door: none}}
  - {name: fagt, label: fagt-training, space: {front_door: training}}
  - {name: fagt, space: {front_door: both}}
search: {objective: val_acc}
