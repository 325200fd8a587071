# A kernel that is shorter from front to back, and follows a bend.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel:
    type: warped
    kernel: {type: gaussian, length_scale: 26, amplitude: 3}
    matrix: [[1, 0, 0], [0, 1.3, 0], [0, 0, 1]]
    displacement: data/field_1.nii.gz
