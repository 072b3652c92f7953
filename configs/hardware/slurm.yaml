# An overlay for a SLURM job: every GPU that the job has on each node. With one task for each GPU, none is needed.
trainer:
  strategy: ddp
  devices: auto
