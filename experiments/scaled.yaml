# Nine times the variance of a unit kernel.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel: {type: scaled, scale: 9, kernel: {type: matern, nu: 2.5, length_scale: 30}}
