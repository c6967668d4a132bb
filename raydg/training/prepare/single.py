"""Configuring one run of a spec on this machine, without a search around it."""

import logging
import os

import torch

from raydg.machine import usable_cores
from raydg.spec.run import RunConfig, Slot, configure_decoder, configure_run, with_decoder
from raydg.spec.schema import ResourceSpec, Spec
from raydg.spec.size import is_small
from raydg.spec.studies import StudyPlan
from raydg.training.prepare.decoder import trained_decoder
from raydg.training.prepare.inputs import Inputs, Plan
from raydg.training.runtime.compiler import require_compiler
from raydg.training.runtime.device import find_device

log = logging.getLogger(__name__)


def local_threads(spec: Spec, study: StudyPlan | None = None) -> int:
    # OMP_NUM_THREADS can be written in several forms, so torch's reading of it is used.
    asked = torch.get_num_threads() if os.environ.get("OMP_NUM_THREADS") else None
    cores = 1 if study and is_small(study, spec.data.image_size) else usable_cores()
    return _resources(spec, study).cpus_per_run or asked or cores


def local_device(spec: Spec, study: StudyPlan | None = None) -> torch.device:
    return find_device(_resources(spec, study).gpus_per_run)


def _resources(spec: Spec, study: StudyPlan | None) -> ResourceSpec:
    return spec.resources_of(study.method) if study else spec.resources


def first_run(plan: Plan, study: StudyPlan, seed: int) -> RunConfig:
    """The study's first configuration, with its decoder trained."""
    require_compiler([study])
    inputs, threads = Inputs(plan), local_threads(plan.spec, study)
    study, fingerprints = inputs.matched(study), inputs.fingerprints(study)
    config = configure_run(plan.spec, study, Slot(0, seed), study.first, fingerprints, threads)
    if decoder := configure_decoder(config):
        log.info("Preparing the decoder of %s.", ", ".join(config.sources))
        return with_decoder(config, trained_decoder(decoder, local_device(plan.spec, study)))
    return config
