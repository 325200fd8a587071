# A pose and no deformation.
# Run `priorwarp demo` in the repository's root first: it makes these two images.
fixed: ../priorwarp-demo/fixed.nii.gz
moving: ../priorwarp-demo/moving.nii.gz
alignment: affine
prior: none
likelihood: {type: ncc, window: global}
