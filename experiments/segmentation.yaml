# From a folder of labelled scans to the segmentation of a new one. The run folder keeps the model, as fixed.h5.
fixed: {train: data/scans}
moving: data/fixed.nii.gz
likelihood: {type: asm}
