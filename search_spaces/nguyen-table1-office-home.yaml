# Table 1 of Nguyen et al. on Office-Home: α and β on the grid of their Table 4, with K = 3 and η
# = 1.
#   raydg search nguyen-table1-office-home data.root=~/data/OfficeHome --out results/nguyen-table1-office-home
# 2,040 runs: expect roughly 2,000 GPU-hours.
name: nguyen-table1-office-home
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
search: {sampler: grid, trials: 25, objective: val_acc}
