# A model of six fields, augmented with a smooth kernel.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: statistical_model
  model: data/model.h5
  kernel: {type: gaussian, length_scale: 22, amplitude: 3}
