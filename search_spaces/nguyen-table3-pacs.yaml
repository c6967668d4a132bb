# Table 3 of Nguyen et al. on PACS: Table 1 with a ResNet-50.
#   raydg search nguyen-table3-pacs data.root=~/data/PACS --out results/nguyen-table3-pacs
# 2,040 runs: expect roughly 2,000 GPU-hours.
name: nguyen-table3-pacs
data: {root: ~/data/PACS, name: pacs}
recipe: fast-pacs
methods:
  - erm
  - name: fast
    space: {alpha: {low: 0.6, high: 0.8, step: 0.05}, beta: {low: 0.25, high: 0.45, step: 0.05}}
  - name: faft
    space: {beta: {low: 0.25, high: 0.45, step: 0.05}}
  - name: fagt
    space: {alpha: {low: 0.6, high: 0.8, step: 0.05}, beta: {low: 0.15, high: 0.3, step: 0.05}}
train: {backbone: resnet50}
search: {sampler: grid, trials: 25, objective: val_acc}
