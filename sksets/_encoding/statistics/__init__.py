"""Fixed statistics of each set, which the kernel reads and the networks start from."""
