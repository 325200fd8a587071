# For images of different contrasts: mutual information, with a smoother prior than the default.
# Run `priorwarp demo` in the repository's root first: it makes these two images.
fixed: ../priorwarp-demo/fixed.nii.gz
moving: ../priorwarp-demo/moving.nii.gz
prior:
  type: gaussian_process
  kernel: {type: matern, nu: 2.5, length_scale: 30, amplitude: 4}
likelihood: {type: mi, bins: 32}
