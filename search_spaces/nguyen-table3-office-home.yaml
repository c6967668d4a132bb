# Table 3 of Nguyen et al. on Office-Home: Table 1 with a ResNet-50.
#   raydg search nguyen-table3-office-home data.root=~/data/OfficeHome --out results/nguyen-table3-office-home
# 2,040 runs: expect roughly 3,000 GPU-hours.
name: nguyen-table3-office-home
data: {root: ~/data/OfficeHome, name: office-home}
recipe: fast-office-home
methods:
  - erm
  - name: fast
    space: {alpha: {low: 0.4, high: 0.6, step: 0.05}, beta: {low: 0.35, high: 0.55, step: 0.05}}
    per_target: {Clipart: {space: {alpha: {low: 0.5, high: 0.7, step: 0.05}}}}
  - name: faft
    space: {beta: {low: 0.35, high: 0.55, step: 0.05}}
  - name: fagt
    space: {alpha: {low: 0.4, high: 0.6, step: 0.05}, beta: {low: 0.15, high: 0.3, step: 0.05}}
    per_target: {Clipart: {space: {alpha: {low: 0.5, high: 0.7, step: 0.05}}}}
train: {backbone: resnet50}
search: {sampler: grid, trials: 25, objective: val_acc}
