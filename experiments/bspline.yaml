# A free-form deformation with a knot every 20 mm.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel: {type: bspline, spacing: 20, amplitude: 3}
