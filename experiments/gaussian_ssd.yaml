# The classic model: a displacement from one Gaussian kernel, and Gaussian noise of a known size.
# Run `priorwarp demo` in the repository's root first: it makes these two images.
fixed: ../priorwarp-demo/fixed.nii.gz
moving: ../priorwarp-demo/moving.nii.gz
transform: displacement
prior:
  type: gaussian_process
  kernel: {type: gaussian, length_scale: 20, amplitude: 4}
likelihood: {type: ssd, noise: 5}
