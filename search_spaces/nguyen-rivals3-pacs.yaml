# Table 3 of Nguyen et al. on PACS with its rivals, but for MMD-AAE and CICF. All train under one
# recipe and get equal searches; search.trials=1 runs the defaults alone.
#   raydg search nguyen-rivals3-pacs data.root=~/data/PACS --out results/nguyen-rivals3-pacs
# 7,200 runs: expect roughly 3,000 GPU-hours.
name: nguyen-rivals3-pacs
data: {root: ~/data/PACS, name: pacs}
recipe: fast-pacs
methods: [erm, mixstyle, ccm, fact, matchdg, cirl, fast, faft, fagt]
train: {backbone: resnet50}
search: {objective: val_acc}
