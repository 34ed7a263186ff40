consistency: true
balanced_change: true
dice: 0
lovasz: 0
deep_supervision: 0
pseudo_labels: 0
distillation: 1
