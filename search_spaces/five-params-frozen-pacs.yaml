# α, β, η, K and queue size of all five front-door methods on PACS, on a frozen DINOv2-S and a bank of views.
# Does the front door beat an ERM with as many trials? Which parameters matter? Which objective picks best?
#   raydg search five-params-frozen-pacs data.root=~/data/PACS --out results/five-params-frozen-pacs
# 1,400 runs, in about 95 minutes on two cores with bfloat16 instructions.
name: five-params-frozen-pacs
data: {root: ~/data/PACS, name: pacs, max_per_class: 24}   # the bank is some 40 passes over the images
methods: [erm, erm-avg, fast, faft, fagt, ccm, fagt-ccm]
train: {backbone: "hf://facebook/dinov2-small", frozen: true}
style: {alphas: [0.5, 1.0], steps: 300}
space:
  alpha: {low: 0.2, high: 1.0, step: 0.05}
  beta: {low: 0.0, high: 0.9}
  eta: {low: 0.0, high: 1.0}
  k: [1, 2, 3, 4]
  queue_size: {low: 96, high: 768, log: true}
  lr: {low: 1e-4, high: 1e-2, log: true}   # for every method, so the controls are tuned too
# Random trials and no racing, so that no objective is favoured and the parameters vary independently.
search: {trials: 20, seeds: 2, sampler: random, confirm_seeds: 10}
