"""One file a command, named as it is typed. Each takes its checked config and returns what its JSON file holds."""
