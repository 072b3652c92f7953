# An overlay for a SLURM job: every GPU that the job has on each node. On several nodes, set trainer.num_nodes too.
trainer:
  strategy: ddp
  devices: auto
