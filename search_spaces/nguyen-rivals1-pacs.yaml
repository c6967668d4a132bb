# Table 1 of Nguyen et al. on PACS with its rivals, but for MMD-AAE, L2A-OT and CICF. All train
# under one recipe and get equal searches; search.trials=1 runs the defaults alone.
#   raydg search nguyen-rivals1-pacs data.root=~/data/PACS --out results/nguyen-rivals1-pacs
# 9,600 runs: expect roughly 3,000 GPU-hours.
name: nguyen-rivals1-pacs
data: {root: ~/data/PACS, name: pacs}
recipe: fast-pacs
methods: [erm, jigen, ccsa, crossgrad, ddaig, mixstyle, fact, matchdg, cirl, fast, faft, fagt]
search: {objective: val_acc}
