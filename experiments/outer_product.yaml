# One known pattern of motion, and a smooth kernel for the rest.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel:
    type: sum
    terms:
      - {type: outer_product, function: data/field_1.nii.gz}
      - {type: gaussian, length_scale: 22, amplitude: 3}
