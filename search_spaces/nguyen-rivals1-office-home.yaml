# Table 1 of Nguyen et al. on Office-Home with its rivals, but for MMD-AAE, L2A-OT and CICF. All
# train under one recipe and get equal searches; search.trials=1 runs the defaults alone.
#   raydg search nguyen-rivals1-office-home data.root=~/data/OfficeHome --out results/nguyen-rivals1-office-home
# 8,800 runs: expect roughly 4,000 GPU-hours.
name: nguyen-rivals1-office-home
data: {root: ~/data/OfficeHome, name: office-home}
recipe: fast-office-home
methods: [erm, jigen, ccsa, crossgrad, ddaig, mixstyle, fact, cirl, fast, faft, fagt]
search: {objective: val_acc}
