"""Which runs each figure needs, the runner, and the paper's claims as checks."""
