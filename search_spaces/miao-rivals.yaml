# Every row of Table 1 of Miao et al., each method at its defaults, and three that their table lacks:
# ERM with the weight averaging that CCM also has, SWAD and MIRO. Run it on PACS, OfficeHome and
# terra_incognita, and give `raydg table --published` the three folders.
#   raydg search miao-rivals data.root=~/data/PACS --out results/miao-rivals-pacs
# 800 runs: expect roughly 100 GPU-hours on PACS.
# The rivals' published rows were tuned, as by domainbed-search.
# MIRO has its authors' setting for PACS. On the other two theirs is methods.19.space.miro_weight=0.1.
name: miao-rivals
data: {root: ~/data/PACS}
recipe: domainbed
methods:
  - erm
  - irm
  - groupdro
  - mixup
  - mldg
  - coral
  - mmd
  - dann
  - cdann
  - mtl
  - sagnet
  - {name: arm, train: {batch_size: 8}}
  - vrex
  - rsc
  - sand-mask
  - fishr
  - ccm
  - erm-avg
  - swad
  - {name: miro, train: {lr: 3e-5}, space: {miro_weight: 0.01}}
space: {}
search: {objective: val_acc}
