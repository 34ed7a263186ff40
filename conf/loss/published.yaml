consistency: true
balanced_change: true
