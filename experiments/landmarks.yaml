# Landmarks alone. The fixed image gives the grid, and no moving image is needed.
fixed: data/fixed.nii.gz
prior: {kernel: {type: gaussian, length_scale: 22, amplitude: 3}}
likelihood: {type: landmarks, fixed: data/fixed.mrk.json, moving: data/moving.mrk.json, noise: 0.5}
