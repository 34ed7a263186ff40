"""From a config to a trained network and its run folder."""
