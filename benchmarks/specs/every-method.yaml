# Does each rival learn from nothing, at its default parameters?
#   raydg search benchmarks/specs/every-method.yaml data.root=~/data/digits4 --out results/every-method
# 96 runs, in about 13 minutes on two cores. It has one seed, so it is no ranking.
#
# ERM averages 69.2% on the targets, and 16 rivals are within 5 points (docs/results/every-method.csv). Seven
# are not. Their source validation with svhn held out, beside that of DomainBed's code, which was run by a
# script that is not shipped, with the same rate, batch size and warm-up shares on another sample of the images:
#
#   method  raydg  DomainBed  raydg, with a weaker setting   likely cause
#   erm      86.8       87.5
#   cdann    80.7       82.3  83.8 at dann_weight 0.1        Half the steps train the discriminator
#   dann     81.6       82.5  82.9 at dann_weight 0.1        The same
#   fishr    79.4       77.1  83.0 at fishr_weight 10        Learning stops when the penalty starts
#   rsc      10.0       84.9  84.6 at rsc_feature_share 0.1  With 32 features some seeds stay at chance: three
#                                                            of six, and four of seven in DomainBed
#   vrex     60.5       68.1  87.4 at vrex_weight 1          Guessing makes the sources' risks equal
#   irm      19.0       17.9  85.5 at irm_weight 1           Logits of zero have no penalty
#   mmd      10.0       10.0  86.9 at mmd_weight 0.1         Constant features have no penalty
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
