# Does each rival learn from nothing, at its default parameters?
#   raydg search benchmarks/specs/every-method.yaml data.root=~/data/digits4 --out results/every-method
# 96 runs, in about 13 minutes on two cores. It has one seed, so it is no ranking.
#
# With targets=svhn, ERM's source validation is 86.8%, and the 23 rivals' lies between 83.5% and 89.5%
# (docs/results/every-method.csv).
#
# digits4 has Digits-DG's layout, with 480 training and 120 validation images per class: MNIST (LeCun et al.,
# 1998), MNIST-M (Ganin and Lempitsky, 2015), SVHN (Netzer et al., 2011) and computer fonts (de Campos, Babu and
# Varma, 2009). It is not shipped, and its accuracies are not comparable with published Digits-DG figures.
data: {root: ~/data/digits4, name: digits4, image_size: 16, max_per_class: 120}
recipe: general-convnet
methods: [erm, irm, vrex, groupdro, mixup, mldg, mmd, dann, cdann, mtl, sagnet, rsc, sand-mask, fishr,
          swad, miro, sagm, jigen, ccsa, matchdg, cirl, crossgrad, arm, ddaig]
train: {width: 32, steps: 600, batch_size: 48, optimizer: adam, lr: 0.003, augment: none, eval_every: 150}
space: {}
search: {seeds: 1}
