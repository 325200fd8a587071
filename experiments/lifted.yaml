# Motion to the right goes with motion to the front.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel:
    type: lifted
    kernel: {type: gaussian, length_scale: 22, amplitude: 3}
    matrix: [[1, 0, 0], [0.5, 1, 0], [0, 0, 1]]
