# Every step of every seed of every trial, for early stopping to be replayed on.
#   raydg search benchmarks/specs/curves-digits4.yaml data.root=~/data/digits4 --out results/curves-digits4
# digits4 has Digits-DG's layout, with MNIST (LeCun et al., 1998), MNIST-M (Ganin and Lempitsky, 2015), SVHN
# (Netzer et al., 2011) and computer fonts (de Campos, Babu and Varma, 2009). It is not shipped.
data: {root: ~/data/digits4, name: digits4, image_size: 16, max_per_class: 20}
recipe: general-convnet
methods:
  - {name: faft, space: {beta: {low: 0.0, high: 0.9}, eta: {low: 0.0, high: 1.0}, k: 1}}
targets: [svhn]
train: {width: 16, steps: 100, batch_size: 32, optimizer: adam, lr: 0.006, eval_every: 10}
space: {lr: {low: 1e-3, high: 3e-2, log: true}}
search: {trials: 30, sampler: random}
