# α, β, η, K and queue size in one search on PACS, on a frozen DINOv2-S and a bank of cached views.
# Features are most of the cost, some 30 passes over the data; `raydg plan --measure` shows it.
#   raydg search five-params-frozen-pacs data.root=~/data/PACS --out results/five-params-frozen-pacs
# At most 2,520 runs, in about 45 minutes on two cores with data.image_size=112 data.max_per_class=16
# style.steps=300. FAGT-CCM then averages 73.5%, erm-avg 72.8% and ERM 70.8%.
name: five-params-frozen-pacs
data: {root: ~/data/PACS, name: pacs}
methods: [erm, erm-avg, fagt-ccm]
train: {backbone: "hf://facebook/dinov2-small", frozen: true}
style: {alphas: [0.5, 1.0]}
space:
  alpha: {low: 0.2, high: 1.0, step: 0.05}
  beta: {low: 0.0, high: 0.9}
  eta: {low: 0.0, high: 1.0}
  k: [1, 2, 3, 4]
  queue_size: {low: 96, high: 768, log: true}
  lr: {low: 1e-4, high: 1e-2, log: true}   # for every method, so the controls are tuned too
search: {trials: 20, objective: val_shifted, racing: true, confirm_seeds: 10}
