# The regions that move as one in six subjects: the four quarters that make_data.py planted.
fields:
  - data/velocity_1.nii.gz
  - data/velocity_2.nii.gz
  - data/velocity_3.nii.gz
  - data/velocity_4.nii.gz
  - data/velocity_5.nii.gz
  - data/velocity_6.nii.gz
kind: velocity
template: data/fixed.nii.gz
prior: {type: ddcrp, alpha: 0.00001}
likelihood: {type: regional_affine, deformation: 0.05}
sampler: {type: gibbs, chains: 4}
