# Metropolis-Hastings with every kind of proposal. The report gives the acceptance rate of each.
fixed: data/fixed.nii.gz
transform: displacement
prior: {kernel: {type: gaussian, length_scale: 25, amplitude: 3}, rank: 120}
pyramid: {spacing: 6}
likelihood: {type: landmarks, fixed: data/fixed.mrk.json, moving: data/moving.mrk.json, noise: 1}
sampler:
  type: mh
  chains: 2
  warmup: 30
  draws: 400
  thin: 5
  proposal:
    type: mixture
    weights: [400, 40, 80, 1, 10]
    proposals:
      - {type: pcn}
      - {type: random_walk, blocks: [pose]}
      - {type: mala}
      - {type: manifold_mala}
      - {type: detections, fixed: data/fixed.mrk.json, moving: data/moving.mrk.json, noise: 1}
