# Exact draws of the map, the pose and the noise, under heavy tails that forgive a misplaced landmark.
fixed: data/fixed.nii.gz
transform: displacement
prior: {kernel: {type: gaussian, length_scale: 25, amplitude: 3}, rank: 120}
pyramid: {spacing: 6}
likelihood: {type: landmarks, fixed: data/fixed.mrk.json, moving: data/moving.mrk.json, robust: true, noise: 1.5, noise_spread: 0.03}
sampler: {type: hmc, chains: 2, warmup: 60, draws: 800, length: 1.4}
