# Every figure from real data in under an hour on two cores. The image models trained here learn little.
note: Quick scale
stand_ins: {cifar100: cifar100_part.npz}
pretrained: google/ddpm-cifar10-32
seeds: [0]
sigmas: [0.002, 0.023, 0.06, 0.296, 1.088, 3.257]
dae_sigmas: [0.002, 0.06, 1.088]
timesteps: [1, 10, 40, 200, 600]
fig8_sigmas: null
run_per_level: false
fig5_shares_vp_runs: true
subset_sizes: [64, 1024, 32768]
widths: [16]
samples: 128
overfit_sigmas: [0.023, 0.296, 1.088]
probe: {probe_size: 5000, test_size: 2000}
pretrained_probe: {probe_size: 800, test_size: 400}
overlays:
  images:
    model.init_args:
      network.init_args: {width: 16, multipliers: [1, 2, 2], blocks: 1, attention: [], dropout: 0.0}
      optimizer: muon
      lr: 8e-3
      warmup_samples: 2000
      ema_half_life: 5e5
    data.init_args: {resolution: 16, batch_size: 64}
    max_samples: 32000
    trainer.max_epochs: null
    probe: null
    generalization: null
    samples: null
  subsets:
    model.init_args.preconditioning: edm
    data.init_args: {resolution: 8, flip: false}
    max_samples: 76800
  overfit:
    model.init_args.warmup_samples: 2000
    data.init_args: {resolution: 8, subset_size: 128, flip: false}
    max_samples: 128000
    checkpoint.keep_every_n_steps: 250
