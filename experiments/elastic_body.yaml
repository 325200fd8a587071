# A nearly incompressible elastic body.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel: {type: elastic_body, amplitude: 15, affine: 3, poisson_ratio: 0.45}
