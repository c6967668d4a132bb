# Table 1 of Miao et al. on Office-Home: CCM at the paper's setting against ERM, and against ERM
# with the weight averaging that CCM also has.
#   raydg search miao-table1-office-home data.root=~/data/OfficeHome --out results/miao-table1-office-home
# 120 runs: expect roughly 20 GPU-hours.
name: miao-table1-office-home
data: {root: ~/data/OfficeHome, name: office-home}
recipe: domainbed
methods: [erm, erm-avg, ccm]
space: {}
search: {objective: val_acc}
