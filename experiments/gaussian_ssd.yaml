# The classic model: a displacement from one Gaussian kernel, and Gaussian noise of a known size.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
transform: displacement
prior:
  type: gaussian_process
  kernel: {type: gaussian, length_scale: 20, amplitude: 4}
likelihood: {type: ssd, noise: 5}
