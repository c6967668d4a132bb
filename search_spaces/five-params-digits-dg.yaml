# α, β, η, K and queue size in one search on Digits-DG: FAGT-CCM against ERM with and without
# averaging.
#   raydg search five-params-digits-dg data.root=~/data/digits_dg --out results/five-params-digits-dg
# At most 1,000 runs: expect roughly 800 GPU-hours, less what racing saves.
name: five-params-digits-dg
data: {root: ~/data/digits_dg, name: digits-dg}
recipe: fast-digits
methods: [erm, erm-avg, fagt-ccm]
space:
  alpha: {low: 0.2, high: 1.0, step: 0.05}
  beta: {low: 0.0, high: 0.9}
  eta: {low: 0.0, high: 1.0}
  k: [1, 2, 3, 4]
  queue_size: {low: 96, high: 3072, log: true}
search: {trials: 20, racing: true, confirm_seeds: 10}
