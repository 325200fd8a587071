# The default experiment on an NVIDIA GPU. It needs the extra cuda13 or cuda12.
fixed: data/fixed.nii.gz
moving: data/moving.nii.gz
backend: cupy
