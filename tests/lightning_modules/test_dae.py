import torch

import diffprobe

MOLRG = ["--data.train_size=300", "--data.test_size=50", "--trainer.max_epochs=2"]


def test_a_dae_trains_as_it_would_alone_and_runs_join_into_a_bank(cli):
    for out, levels in (("both", "[20,100]"), ("apart/a", "[20]"), ("apart/b", "[100]")):
        cli(
            "fit",
            "--config=molrg/dae",
            *MOLRG,
            "--probe=null",
            "--csnr=null",
            f"--model.timesteps={levels}",
            "--trainer.default_root_dir",
            out,
        )
    together, apart, x = diffprobe.load("both"), diffprobe.load("apart"), torch.randn(5, 10)
    assert len(apart.levels.only) == 2
    for sigma in together.levels.only:
        torch.testing.assert_close(together(x, sigma), apart(x, sigma), atol=1e-5, rtol=0)
    assert "couple" in cli("fit", "--config=molrg/dae", "--trainer.gradient_clip_val=1", fails=True)
