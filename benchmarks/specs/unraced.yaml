# Every seed of every trial, for racing to be replayed on.
#   raydg search benchmarks/specs/unraced.yaml data.root=~/data/digits4 --out results/unraced
#   python -m benchmarks.racing --replay results/unraced
data: {root: ~/data/digits4, name: digits4, image_size: 16, max_per_class: 20}
recipe: general-convnet
methods: [faft]
targets: [svhn]
train: {width: 16, steps: 100, batch_size: 32, optimizer: adam, lr: 0.006, eval_every: 100}
space: {beta: {low: 0.0, high: 0.9}, eta: {low: 0.0, high: 1.0}, k: 1}
search: {trials: 30, sampler: random, objective: val_shifted}
