"""Where a network runs: the device, the precision and the processes."""
