"""From a network and pairs to maps and scores."""
