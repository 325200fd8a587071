# Four times the variance along one direction.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel:
    type: anisotropic
    kernel: {type: gaussian, length_scale: 22, amplitude: 3}
    scales: [4, 1, 1]
    axes: [[0, 1, 1]]
