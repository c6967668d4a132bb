# Table 2 of Miao et al. on PACS: CCM without each of its losses.
#   raydg search miao-table2-pacs data.root=~/data/PACS --out results/miao-table2-pacs
# 240 runs: expect roughly 50 GPU-hours.
name: miao-table2-pacs
data: {root: ~/data/PACS, name: pacs}
recipe: domainbed
methods:
  - erm
  - {name: ccm, label: ccm-no-teach, space: {l_teach: false}}
  - {name: ccm, label: ccm-no-learn, space: {l_learn: false}}
  - {name: ccm, label: ccm-no-cs, space: {l_cs: false}}
  - {name: ccm, label: ccm-teach-only, space: {l_learn: false, l_cs: false}}
  - ccm
space: {}
search: {objective: val_acc}
