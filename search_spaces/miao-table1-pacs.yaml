# Table 1 of Miao et al. on PACS: CCM at the paper's setting against ERM, and against ERM with the
# weight averaging that CCM also has.
#   raydg search miao-table1-pacs data.root=~/data/PACS --out results/miao-table1-pacs
# 120 runs: expect roughly 20 GPU-hours.
name: miao-table1-pacs
data: {root: ~/data/PACS, name: pacs}
recipe: domainbed
methods: [erm, erm-avg, ccm]
space: {}
search: {objective: val_acc}
