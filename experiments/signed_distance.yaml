# Closed surfaces, or label maps, by their signed distances, under a flow that cannot fold.
fixed: data/fixed.ply
moving: data/moving.ply
transform: velocity
likelihood: {type: signed_distance, at: band}
