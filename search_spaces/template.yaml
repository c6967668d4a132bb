# A search on your own images. Copy this file and edit it; docs/spec-reference.md lists every key.
#   raydg search template data.root=~/data/my-images --out results/my-search
# At most 1,680 runs: expect roughly 400 GPU-hours on data of PACS's size, less what racing saves.
name: my-search
data:
  root: ~/data/my-images   # domain/class/image.jpg, or another layout of docs/data.md
  image_size: 224
  # max_per_class: 50      # a cap per domain, class and split, for a quick look
# `general` fine-tunes the backbone, which needs a GPU. Without one, use `general-frozen`, delete the
# `train` section and multiply `lr` by ten: DINOv2's features are then computed once, and a run takes seconds.
recipe: general
methods:
  - erm                    # the control
  - fagt                   # AdaIN and Fourier views; faft needs no AdaIN model
targets: all               # each domain is held out in turn; a list; or none, for a model to ship
train:
  backbone: resnet18       # any timm model, torchvision/NAME or hf://OWNER/NAME
  epochs: 30
style:
  encoder: resnet18        # vgg19 is the paper's; tiny needs no download
  steps: 2000              # of decoder training, once per target
space:                     # a range, a list of choices, or one fixed value
  alpha: {low: 0.2, high: 1.0, step: 0.05}
  beta: {low: 0.0, high: 0.9}
  eta: {low: 0.0, high: 1.0}
  k: [1, 2, 3, 4]
  lr: {low: 1e-5, high: 1e-3, log: true}   # for every method, so the control is tuned too
search:
  trials: 20               # per method and target
  seeds: 10
  # objective: val_worst   # by default val_acc: accuracy on the sources' validation images
  racing: true             # stop a losing trial before all its seeds have run
  confirm_seeds: 10        # report each winner on fresh seeds
  save_models: true        # for `raydg predict` and `raydg export`
  # combine: [ensemble]    # of those fresh seeds, with no more training
