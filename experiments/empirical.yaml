# A cohort's own covariance, and a smooth kernel for what the cohort lacks.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel:
    type: sum
    terms:
      - {type: empirical, fields: [data/field_1.nii.gz, data/field_2.nii.gz, data/field_3.nii.gz]}
      - {type: gaussian, length_scale: 22, amplitude: 3}
