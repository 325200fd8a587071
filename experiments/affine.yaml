# A pose and no deformation.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
alignment: affine
prior: none
likelihood: {type: ncc, window: global}
