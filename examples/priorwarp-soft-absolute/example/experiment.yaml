# The middle of the fixed slice lies at [4, -3, 0] mm (RAS) in the moving one.
fixed: fixed.nii.gz
moving: moving.nii.gz
alignment: none
likelihood: {type: soft_absolute, softness: 0.02}
