# An overlay for srun with one task for each GPU. Set trainer.num_nodes and trainer.devices to match the job.
trainer:
  strategy: ddp
  devices: auto
  plugins:
    # A requeued job resumes from the run folder, so Lightning's second set of checkpoints is not wanted.
    - class_path: lightning.fabric.plugins.environments.SLURMEnvironment
      init_args:
        auto_requeue: false
