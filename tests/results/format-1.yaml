# The spec that wrote format-1/.
data: {root: shapes, image_size: 16, val_fraction: 0.3}
recipe: general-convnet
methods: [erm, fast]
targets: [blue]
train: {width: 8, steps: 40, batch_size: 8, optimizer: adam, lr: 0.01, eval_every: 20}
style: {encoder: tiny, steps: 50}
space: {alpha: {low: 0.2, high: 1.0, step: 0.05}, beta: {low: 0.0, high: 0.9}, k: 1}
search: {trials: 4, seeds: 3, objective: val_loss, racing: true, confirm_seeds: 2, save_models: true}
