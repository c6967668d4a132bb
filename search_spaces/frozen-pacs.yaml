# ERM and its 20 rivals that need no views, on all of PACS at 224 px and a frozen DINOv2-S. It needs no GPU.
# With the same 8 trials each, does any rival beat ERM? Does tuning beat the defaults? What do ensembles add?
#   raydg search frozen-pacs data.root=~/data/PACS --out results/frozen-pacs
# At most 7,560 runs, in one to two hours on two cores.
# The ensembles' files take 1 GB; search.combine=[] leaves them out.
name: frozen-pacs
data: {root: ~/data/PACS, name: pacs}
methods: [erm, erm-avg, swad, mixup, sagnet, ccm, matchdg, ccsa, cdann, dann, coral, mmd, sagm, fishr, mldg,
  sand-mask, rsc, groupdro, irm, vrex, mtl]
train: {backbone: "hf://facebook/dinov2-small", frozen: true}
space:
  lr: {low: 1e-4, high: 1e-2, log: true}
  weight_decay: {low: 1e-3, high: 10.0, log: true}
  # Each method's ranges as the papers' recipes have them. A written `space` searches only what it lists.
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
  ccsa_share: {low: 0.001, high: 0.5, log: true}
  matchdg_weight: [0.01, 0.1, 0.5, 1.0, 5.0]
  sagm_alpha: [0.0005, 0.001]
search: {trials: 8, objective: val_acc, racing: true, confirm_seeds: 10, combine: [ensemble]}
