# Figure 5 of Nguyen et al.: FAST on PACS against α.
#   raydg search nguyen-alpha-sweep data.root=~/data/PACS --out results/nguyen-alpha-sweep
# 400 runs: expect roughly 300 GPU-hours.
name: nguyen-alpha-sweep
data: {root: ~/data/PACS, name: pacs}
recipe: fast-pacs
methods: [fast]
space: {alpha: {low: 0.1, high: 1.0, step: 0.1}}
search: {sampler: grid, objective: val_acc}
