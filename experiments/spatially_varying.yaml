# Each hemisphere moves by itself, and so does what is around them.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel:
    type: spatially_varying
    label_map: data/hemispheres.nii.gz
    regions:
      - {labels: 1, kernel: {type: gaussian, length_scale: 22, amplitude: 3}}
      - {labels: 2, kernel: {type: matern, nu: 2.5, length_scale: 30, amplitude: 3}}
    elsewhere: {type: gaussian, length_scale: 30, amplitude: 3}
    blend: 4
