# The thin-plate spline as a prior.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel: {type: thin_plate, amplitude: 4}
