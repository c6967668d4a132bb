# The spec that wrote single/.
data: {root: shapes, image_size: 16, val_fraction: 0.3}
recipe: general-convnet
methods:
  - {name: erm, label: transformers, train: {backbone: ./dinov2, weights: pretrained}}
  - {name: erm, label: frozen, train: &frozen {backbone: ./dinov2, weights: pretrained, frozen: true, neck: 8, augment: none, precision: float32}}
  - {name: fagt, label: frozen-front-door, train: *frozen}
  - {name: fagt-ccm, label: front-door}
  - {file: label_smoothing.py, label: own}
targets: [blue]
train: {width: 8, steps: 40, batch_size: 8, optimizer: adam, lr: 0.01, eval_every: 20}
style: {encoder: tiny, steps: 20, alphas: [0.5, 1.0]}
space: {lr: {low: 0.005, high: 0.02}, k: 1, queue_size: 16}
search: {trials: 2, seeds: 2, save_models: true}
resources: {cpus_per_run: 1, max_concurrent: 1, gpus_per_run: 0}
