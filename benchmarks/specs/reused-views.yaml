# Does FAST lose accuracy when its views are reused? Few images, so that each is seen 21 times.
#   raydg search benchmarks/specs/reused-views.yaml data.root=~/data/digits4 --out results/reused
#   raydg compare results/reused --control exact
data: {root: ~/data/digits4, name: digits4, image_size: 16, max_per_class: 10}
recipe: general-convnet
methods:
  - {name: fast, label: exact}
  - {name: fast, label: reused, style: {reuse: 2}}
train: {width: 24, steps: 200, batch_size: 32, optimizer: adam, lr: 0.004, eval_every: 200}
style: {encoder: tiny, steps: 500}
space: {}
