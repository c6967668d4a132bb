# Table 1 of Nguyen et al. on Digits-DG: α and β on the grid of their Table 4, with K = 3 and η =
# 1.
#   raydg search nguyen-table1-digits-dg data.root=~/data/digits_dg --out results/nguyen-table1-digits-dg
# 2,040 runs: expect roughly 2,000 GPU-hours.
name: nguyen-table1-digits-dg
data: {root: ~/data/digits_dg, name: digits-dg}
recipe: fast-digits
methods:
  - erm
  - name: fast
    space: {alpha: {low: 0.4, high: 0.6, step: 0.05}, beta: {low: 0.35, high: 0.55, step: 0.05}}
  - name: faft
    space: {beta: {low: 0.35, high: 0.55, step: 0.05}}
  - name: fagt
    space: {alpha: {low: 0.4, high: 0.6, step: 0.05}, beta: {low: 0.15, high: 0.3, step: 0.05}}
search: {sampler: grid, trials: 25, objective: val_acc}
