# α, β, η, K and queue size in one search on TerraIncognita: FAGT-CCM against ERM with and without
# averaging.
#   raydg search five-params-terra-incognita data.root=~/data/terra_incognita --out results/five-params-terra-incognita
# At most 1,000 runs: expect roughly 2,000 GPU-hours, less what racing saves.
name: five-params-terra-incognita
data: {root: ~/data/terra_incognita, name: terra-incognita}
recipe: domainbed
methods: [erm, erm-avg, fagt-ccm]
space:
  alpha: {low: 0.2, high: 1.0, step: 0.05}
  beta: {low: 0.0, high: 0.9}
  eta: {low: 0.0, high: 1.0}
  k: [1, 2, 3, 4]
  queue_size: {low: 96, high: 3072, log: true}
search: {trials: 20, racing: true, confirm_seeds: 10}
