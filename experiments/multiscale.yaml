# B-splines with knots every 60, 30 and 15 mm.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel:
    type: multiscale
    kernel: {type: bspline, spacing: 60, amplitude: 4}
    levels: 3
    decay: 0.5
