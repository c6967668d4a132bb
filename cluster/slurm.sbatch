#!/bin/bash
# A search as a Slurm job. It takes the arguments of `raydg search`:
#   sbatch cluster/slurm.sbatch SPEC --out DIR
#   sbatch --nodes=3 --gres=gpu:4 --cpus-per-task=32 --mem=128G cluster/slurm.sbatch SPEC --out DIR
#   sbatch --gpus=6 --gres=none cluster/slurm.sbatch SPEC --out DIR
# --gres=none lifts the one GPU a node that is asked for below, so alone it gives a job with no GPU.
# Name your site's partition and account, and take one # off those two lines. See docs/cluster.md.
##SBATCH --partition=edit
##SBATCH --account=edit
#SBATCH --job-name=raydg
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --gres=gpu:1
#SBATCH --time=4:00:00
#SBATCH --signal=B:USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append

# A search that gets nowhere within the time limit would otherwise be requeued for ever.
most_requeues=${RAYDG_REQUEUES:-20}
again=
PATH=$PATH:$SLURM_SUBMIT_DIR/.venv/bin
unset SLURM_STEP_ID # Left by a shell under srun, it would keep the search to one node.

is_preempted() {
  local state at
  read -r state at < <(squeue --noheader --jobs="$SLURM_JOB_ID" --Format=State,PreemptTime)
  [[ $state =~ RUNNING|SIGNALING && $at == [0-9]* ]]
}

stop_search() {
  kill -TERM "$search" 2> /dev/null
}

# Slurm announces a preemption's grace time to a job's steps, and not to its script.
watch_for_preemption() {
  trap - TERM
  # srun would take these as options, and ask one node for the GPUs of all.
  unset "${!SLURM_GPU@}" "${!SLURM_TRES_@}" "${!SLURM_NTASKS@}" "${!SLURM_CPUS_PER_@}"
  srun --quiet --overlap --nodes=1 --ntasks=1 --ntasks-per-node=1 --gres=none --mem=0 \
    --cpu-bind=none --mpi=none sleep infinity 2> /dev/null
  if is_preempted; then kill -USR1 $$; fi
}

raydg search "$@" &
search=$!
trap 'again=yes; stop_search' USR1
trap stop_search TERM # From scancel, or from a preemption that Slurm itself requeues.
watch_for_preemption &

# A signal ends `wait` early.
while kill -0 "$search" 2> /dev/null; do wait "$search"; done
wait "$search"
status=$?

if ((status != 0)) && { [[ $again ]] || is_preempted; }; then
  if ((${SLURM_RESTART_COUNT:-0} < most_requeues)); then
    echo "Out of time. The job is requeued, and will resume." >&2
    scontrol requeue "$SLURM_JOB_ID"
  else
    echo "Out of time, after $most_requeues requeues. Submit it again, with a longer --time." >&2
  fi
fi
exit "$status"
