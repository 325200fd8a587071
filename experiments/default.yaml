# What `priorwarp register` does, spelt out. It derives the kernel's lengths from the images; these suit the example's.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
alignment: affine
transform: {type: velocity, squarings: 3}
prior:
  type: gaussian_process
  learn: true                     # The amplitudes are only where learning starts.
  kernel:
    type: sum
    terms:
      - {type: gaussian, length_scale: 25, amplitude: 4}
      - {type: gaussian, length_scale: 10, amplitude: 1.3}
      - {type: matern, nu: 0.5, length_scale: 12, amplitude: 3}
likelihood: {type: ncc}           # It learns whether the contrasts differ, and its window follows.
sampler: {type: map, iterations: [25, 15, 14]}
pyramid: {search: true}
backend: cpu
seed: 0
