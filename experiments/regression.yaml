# The regression on landmarks, in closed form, as the prior for the intensities. Add `likelihood: none` for it alone.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
transform: displacement
prior:
  type: gaussian_process
  kernel: {type: gaussian, length_scale: 22, amplitude: 3}
  landmarks: {fixed: data/fixed.mrk.json, moving: data/moving.mrk.json, noise: 0.5}
