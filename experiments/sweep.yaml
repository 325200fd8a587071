# Six registrations, and one table of how well each matches labels and landmarks that it did not see.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
sweep:
  likelihood: [ncc, mi]
  likelihood.weight: [0.1, 1, 10]
score:
  labels: {fixed: data/hemispheres.nii.gz, moving: data/moving_hemispheres.nii.gz}
  landmarks: {fixed: data/fixed.mrk.json, moving: data/moving.mrk.json}
