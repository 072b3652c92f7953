# Real data on two cores. The MoLRG runs keep the paper's size.
note: CPU scale
stand_ins: {cifar100: cifar100_part.npz}
pretrained: google/ddpm-cifar10-32
dae_sigmas: [0.002, 0.06, 0.296, 1.923]
timesteps: [1, 10, 20, 40, 100, 200, 400, 600]
dae_timesteps: [1, 20, 100, 400]
fig8_sigmas: null
run_per_level: false
subset_sizes: [64, 256, 1024, 4096, 32768]
widths: [16, 32]
samples: 256
probe: {probe_size: 5000, test_size: 2000}
pretrained_probe: {probe_size: 2000, test_size: 1000}
overlays:
  images:
    model.init_args:
      network.init_args: {width: 16, multipliers: [1, 2, 2], blocks: 1, attention: []}
      lr: 2e-3
      warmup_samples: 2000
      ema_half_life: 5e5
    data.init_args: {resolution: 16, batch_size: 32}
    max_samples: 32000
    trainer.max_epochs: null
    probe: null
    generalization: null
    samples: null
  subsets:
    model.init_args: {preconditioning: edm, network.init_args.dropout: 0.0}
    data.init_args: {resolution: 8, batch_size: 64, flip: false}
    max_samples: 128000
    generalization: {every_n_steps: 500, samples: 64}
