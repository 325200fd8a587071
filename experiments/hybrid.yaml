# Intensities and landmarks together.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
likelihood:
  - {type: ncc}
  - {type: landmarks, fixed: data/fixed.mrk.json, moving: data/moving.mrk.json, noise: 0.5}
