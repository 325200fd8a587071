# An affine motion for each of 64 blocks, blended between them. A parcellation's regions.nii.gz serves the same way.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
prior:
  type: gaussian_process
  kernel: {type: polyaffine, regions: data/blocks.nii.gz, blend: 10}
