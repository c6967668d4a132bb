# The spec that wrote combined/.
data: {root: shapes, image_size: 16, val_fraction: 0.3}
recipe: general-convnet
methods:
  - {name: erm, train: {backbone: ./resnet}}
  - {name: faft, train: {backbone: ./dinov2, frozen: true, neck: 8, augment: none, precision: float32}}
targets: [blue]
train: {weights: pretrained, head_init: zero, steps: 40, batch_size: 8, optimizer: adam, lr: 0.01, eval_every: 20}
space: {k: 1}
search: {trials: 1, seeds: 1, confirm_seeds: 2, combine: [ensemble, soup]}
resources: {cpus_per_run: 1, max_concurrent: 1, gpus_per_run: 0}
