# Mutual information, with a fixed and smooth prior.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel: {type: matern, nu: 2.5, length_scale: 30, amplitude: 4}
likelihood: {type: mi, bins: 32}
