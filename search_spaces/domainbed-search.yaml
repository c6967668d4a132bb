# DomainBed's protocol for 224 px data: 20 random configurations from its ranges, on three seeds,
# selected by source validation. The methods are those of miao-rivals.
#   raydg search domainbed-search data.root=~/data/PACS --out results/domainbed-search-pacs
# 4,800 runs: expect roughly 900 GPU-hours on PACS.
# Against DomainBed:
# - Seeds share their configurations and one winner. There each seed draws and selects its own.
# - Trial 0 is the defaults moved into the ranges, so its weight decay is 1e-6, not 0.
# - DomainBed has no CCM, SWAD or MIRO. Their authors searched less.
name: domainbed-search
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
  - {name: arm, space: {batch_size: 8}}
  - vrex
  - rsc
  - sand-mask
  - fishr
  - ccm
  - erm-avg
  - swad
  - miro
space:
  lr: {low: 1e-5, high: 3.16e-4, log: true}
  weight_decay: {low: 1e-6, high: 1e-2, log: true}
  batch_size: {low: 8, high: 45, log: true}
  dropout: [0.0, 0.1, 0.5]
  # Each method's default ranges, which any `space` would otherwise switch off.
  irm_weight: {low: 0.1, high: 100000.0, log: true}
  irm_warmup: {low: 0.0002, high: 2.0, log: true}
  groupdro_eta: {low: 0.001, high: 0.1, log: true}
  mixup_alpha: {low: 0.1, high: 10.0, log: true}
  mldg_beta: {low: 0.1, high: 10.0, log: true}
  mldg_test_sources: [1, 2]
  coral_weight: {low: 0.1, high: 10.0, log: true}
  mmd_weight: {low: 0.1, high: 10.0, log: true}
  dann_weight: {low: 0.01, high: 100.0, log: true}
  dann_gradient_penalty: {low: 0.01, high: 10.0, log: true}
  dann_steps: {low: 1, high: 7, log: true}
  dann_beta1: [0.0, 0.5]
  dann_lr_factor: {low: 0.2, high: 6.3, log: true}
  dann_weight_decay: {low: 1e-06, high: 0.01, log: true}
  dann_width: {low: 64, high: 1023, log: true}
  dann_depth: [3, 4, 5]
  dann_dropout: [0.0, 0.1, 0.5]
  mtl_rate: [0.5, 0.9, 0.99, 1.0]
  sagnet_weight: {low: 0.01, high: 10.0, log: true}
  vrex_weight: {low: 0.1, high: 100000.0, log: true}
  vrex_warmup: {low: 0.0002, high: 2.0, log: true}
  rsc_feature_share: {low: 0.0, high: 0.5}
  rsc_batch_share: {low: 0.0, high: 0.5}
  sand_threshold: {low: 0.0, high: 1.0}
  sand_sharpness: {low: 0.001, high: 100000.0, log: true}
  fishr_weight: {low: 10.0, high: 10000.0, log: true}
  fishr_warmup: {low: 0.0, high: 1.0}
  fishr_momentum: {low: 0.9, high: 0.99}
  queue_size: {low: 96, high: 3072, log: true}
  miro_weight: [0.001, 0.01, 0.1, 1.0]
search: {sampler: random, trials: 20, seeds: 3, objective: val_acc}
