# Figure 4 of Nguyen et al.: FAST on PACS against K, for both ways of drawing style images.
#   raydg search nguyen-k-sweep data.root=~/data/PACS --out results/nguyen-k-sweep
# 320 runs: expect roughly 200 GPU-hours.
name: nguyen-k-sweep
data: {root: ~/data/PACS, name: pacs}
recipe: fast-pacs
methods:
  - {name: fast, label: fast-balanced, space: {sampling: domain-balanced}}
  - {name: fast, label: fast-random, space: {sampling: random}}
space: {k: [1, 2, 3, 4]}
search: {sampler: grid, objective: val_acc}
