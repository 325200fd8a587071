# A prior about a known deformation, cut to its leading modes.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  mean: data/field_1.nii.gz
  rank: 600
  kernel: {type: gaussian, length_scale: 22, amplitude: 3}
