# A product that is not separable, and so gets a dense factor.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel:
    type: product
    terms:
      - {type: gaussian, length_scale: 40, amplitude: 3}
      - {type: matern, nu: 4, length_scale: 45}
