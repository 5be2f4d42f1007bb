#!/usr/bin/env bash
# Runs a study as a job array, and merges the shards once all have finished:
#   array=$(sbatch --parsable examples/slurm.sh study.toml out)
#   sbatch --dependency=afterok:$array --wrap 'jostle merge out/shard-* --out out/all'
# A shard that is preempted resumes when it is requeued.
#SBATCH --array=0-7
#SBATCH --gpus=1
#SBATCH --requeue
exec jostle run "$1" --out "$2/shard-$SLURM_ARRAY_TASK_ID" \
  --shard "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT"
