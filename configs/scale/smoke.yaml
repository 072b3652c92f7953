# Proves the wiring in minutes, with no download. Its numbers mean nothing.
note: Smoke scale, not meaningful
stand_ins: {cifar10: digits, cifar100: digits, flowers102: digits}
encoder: null
seeds: [0]
sigmas: [0.002, 0.06, 0.585]
dae_sigmas: [0.002, 0.06, 0.585]
timesteps: [1, 100, 400]
dae_timesteps: [1, 100, 400]
fig8_sigmas: null
run_per_level: false
overfit_sigmas: [0.06, 0.585]
subset_sizes: [64, 1024]
widths: [8]
samples: 16
probe: {probe_size: 200, test_size: 100}
pretrained_probe: {probe_size: 200, test_size: 100}
overlays:
  molrg:
    data.init_args: {train_size: 300, test_size: 60}
    trainer.max_epochs: 2
  images:
    model.init_args:
      network.init_args: {width: 8, multipliers: [1, 2], blocks: 1, attention: []}
      warmup_samples: 0
    data.init_args: {resolution: 8, batch_size: 16}
    max_samples: 48
    probe: null
    generalization: null
    samples: null
  subsets:
    max_samples: 48
  overfit:
    model.init_args.warmup_samples: 0
    data.init_args.subset_size: 64
    max_samples: 48
    checkpoint.keep_every_n_steps: 1
