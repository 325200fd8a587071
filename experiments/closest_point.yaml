# One surface onto another. These are the defaults for meshes.
fixed: data/fixed.ply
moving: data/moving.ply
transform: displacement
likelihood: {type: closest_point}
