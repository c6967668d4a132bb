# α, β, η, K and queue size in one search on Office-Home: FAGT-CCM against ERM with and without
# averaging.
#   raydg search five-params-office-home data.root=~/data/OfficeHome --out results/five-params-office-home
# At most 1,000 runs: expect roughly 1,000 GPU-hours, less what racing saves.
name: five-params-office-home
data: {root: ~/data/OfficeHome, name: office-home}
recipe: fast-office-home
methods: [erm, erm-avg, fagt-ccm]
train: {freeze_bn: true}  # as FAGT-CCM needs, so that its controls differ in nothing else
space:
  alpha: {low: 0.2, high: 1.0, step: 0.05}
  beta: {low: 0.0, high: 0.9}
  eta: {low: 0.0, high: 1.0}
  k: [1, 2, 3, 4]
  queue_size: {low: 96, high: 3072, log: true}
search: {trials: 20, racing: true, confirm_seeds: 10}
