# The smallest image models that clearly learn. The MoLRG runs keep the paper's size.
note: CPU scale
stand_ins: {cifar100: cifar100_part.npz}
pretrained: google/ddpm-cifar10-32
cifar10_seeds: [0, 1, 2]
dae_sigmas: [0.002, 0.06, 0.296, 1.923]
timesteps: [1, 10, 20, 40, 100, 200, 400, 600]
fig8_sigmas: null
run_per_level: false
fig5_shares_vp_runs: true
subset_sizes: [64, 256, 1024, 4096, 32768]
widths: [32]
samples: 512
probe: {probe_size: 20000}
pretrained_probe: {probe_size: 20000}
overlays:
  images:
    model.init_args:
      network.init_args: {width: 32, multipliers: [1, 2, 2], blocks: 1, attention: [], dropout: 0.0}
      optimizer: muon
      lr: 8e-3
      warmup_samples: 16000
      ema_half_life: 5e5
    data.init_args: {resolution: 16, batch_size: 512}
    max_samples: 384000
    trainer.max_epochs: null
    probe: null
    generalization: null
    samples: null
  subsets:
    model.init_args.preconditioning: edm
    data.init_args.flip: false
    max_samples: 384000
  overfit:
    model.init_args.warmup_samples: 16000
    data.init_args: {subset_size: 512, flip: false}
    max_samples: 1228800
    checkpoint.keep_every_n_steps: 150
