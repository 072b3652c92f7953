# The paper's settings. The other scales are overlays on this file.
# Under `overlays`, each family of runs lists what it changes in its shipped config.
note: The paper's settings
stand_ins: {}
pretrained: null
encoder: facebook/dinov2-small
seeds: [0, 1, 2] # on MoLRG
cifar10_seeds: [0] # of the DDPM++ models and their DAEs
sigmas: [0.002, 0.008, 0.023, 0.06, 0.14, 0.296, 0.585, 1.088, 1.923, 3.257]
dae_sigmas: [0.002, 0.008, 0.023, 0.06, 0.14, 0.296, 0.585, 1.088, 1.923, 3.257]
timesteps: [1, 5, 10, 20, 30, 40, 60, 80, 100, 200, 400, 500, 600]
dae_timesteps: [1, 5, 10, 20, 30, 40, 60, 80, 100, 200, 400, 500, 600]
# The ten levels, as far as a DDPM schedule reaches. With null, Figure 8 uses `timesteps`.
fig8_sigmas: [0.023, 0.06, 0.14, 0.296, 0.585, 1.088, 1.923, 3.257]
run_per_level: true
fig5_shares_vp_runs: false # with true, Figure 5 trains no DDPMs, and takes the runs of Figure 6
subset_sizes: [64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768]
widths: [64, 128]
samples: 10000
overfit_sigmas: [0.002, 0.023, 0.14, 0.296, 0.585, 1.088, 1.923]
probe: {}
pretrained_probe: {}
overlays:
  molrg: {}
  images: {}
  subsets:
    model.init_args.preconditioning: vp
    max_samples: 5e7
  overfit:
    model.init_args.warmup_samples: 5e5
    data.init_args.subset_size: 2048
    max_samples: 5e7
    checkpoint.keep_every_n_steps: 5000
