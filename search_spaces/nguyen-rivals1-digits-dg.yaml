# Table 1 of Nguyen et al. on Digits-DG with its rivals, but for MMD-AAE, L2A-OT and CICF. All
# train under one recipe and get equal searches; search.trials=1 runs the defaults alone.
#   raydg search nguyen-rivals1-digits-dg data.root=~/data/digits_dg --out results/nguyen-rivals1-digits-dg
# 8,800 runs: expect roughly 2,000 GPU-hours.
name: nguyen-rivals1-digits-dg
data: {root: ~/data/digits_dg, name: digits-dg}
recipe: fast-digits
methods: [erm, jigen, ccsa, crossgrad, ddaig, mixstyle, fact, cirl, fast, faft, fagt]
search: {objective: val_acc}
