# The model's own error bars for a whole volume. `uncertainty: true` would pick this sampler, with `calibrated: true`.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
sampler: {type: laplace, chains: 4, draws: 16}
