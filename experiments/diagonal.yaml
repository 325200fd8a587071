# A kernel for each component: right, anterior and superior.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel:
    type: diagonal
    kernels:
      - {type: gaussian, length_scale: 22, amplitude: 3}
      - {type: gaussian, length_scale: 22, amplitude: 3}
      - {type: matern, nu: 2.5, length_scale: 35, amplitude: 5}
