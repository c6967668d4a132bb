# Table 1 of Miao et al. on TerraIncognita: CCM at the paper's setting against ERM, and against
# ERM with the weight averaging that CCM also has.
#   raydg search miao-table1-terra-incognita data.root=~/data/terra_incognita --out results/miao-table1-terra-incognita
# 120 runs: expect roughly 20 GPU-hours.
name: miao-table1-terra-incognita
data: {root: ~/data/terra_incognita, name: terra-incognita}
recipe: domainbed
methods: [erm, erm-avg, ccm]
space: {}
search: {objective: val_acc}
