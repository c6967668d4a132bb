# Table 2 of Miao et al. on TerraIncognita: CCM without each of its losses.
#   raydg search miao-table2-terra-incognita data.root=~/data/terra_incognita --out results/miao-table2-terra-incognita
# 240 runs: expect roughly 50 GPU-hours.
name: miao-table2-terra-incognita
data: {root: ~/data/terra_incognita, name: terra-incognita}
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
