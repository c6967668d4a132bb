# A first search that needs no data, GPU or download: all five hyperparameters of FAGT-CCM,
# against ERM, on demo digits that are built locally.
#   raydg search quickstart --out results/quickstart
# At most 80 runs, in about 2 minutes on two cores.
name: quickstart
data: {root: "demo://digits", image_size: 16}
recipe: general-convnet
methods: [erm, fagt-ccm]
targets: [fonts, photos]   # targets=all adds handwriting
train: {width: 24, steps: 80, batch_size: 24, optimizer: adam, lr: 0.006, augment: none, eval_every: 40}
style: {encoder: tiny, steps: 150}
space:
  alpha: {low: 0.2, high: 1.0, step: 0.05}
  beta: {low: 0.0, high: 0.9}
  eta: {low: 0.0, high: 1.0}
  k: [1, 2]
  queue_size: {low: 24, high: 192, log: true}
search: {trials: 3, seeds: 10, racing: true, save_models: true}
