# Table 3 of Nguyen et al. on Office-Home with its rivals, but for MMD-AAE and CICF. All train
# under one recipe and get equal searches; search.trials=1 runs the defaults alone.
#   raydg search nguyen-rivals3-office-home data.root=~/data/OfficeHome --out results/nguyen-rivals3-office-home
# 4,000 runs: expect roughly 4,000 GPU-hours.
name: nguyen-rivals3-office-home
data: {root: ~/data/OfficeHome, name: office-home}
recipe: fast-office-home
methods: [erm, ccm, fast, faft, fagt]
train: {backbone: resnet50}
search: {objective: val_acc}
