import numpy as np

from priorwarp import OneOrMore, Position, Positive, Proposal, Target


class Mixture(Proposal):
    """One of several proposals, chosen at random for each move. Each keeps its own ratio, step and acceptance rate."""

    blocks: tuple[str, ...] = ()
    """If given, these replace each part's own."""
    proposals: OneOrMore[Proposal]
    weights: OneOrMore[Positive] | None = None
    """In proportion to how often each is chosen. By default equal."""

    def __post_init__(self) -> None:
        if self.weights and len(self.weights) != len(self.proposals):
            raise ValueError(f"there are {len(self.proposals)} proposals and {len(self.weights)} weights.")

    def leaves(self) -> list[tuple[float, Proposal]]:
        weights = self.weights or [1.0] * len(self.proposals)
        return [
            (weight / sum(weights) * share, leaf.replace(blocks=self.blocks) if self.blocks else leaf)
            for weight, part in zip(weights, self.proposals, strict=True)
            for share, leaf in part.leaves()
        ]

    def prepared(self, target: Target, mode: Position) -> Proposal:
        shares, leaves = zip(*self.leaves(), strict=True)
        return Mixture(proposals=tuple(leaf.prepared(target, mode) for leaf in leaves), weights=shares)

    def propose(self, rng: np.random.Generator, target: Target, position: Position) -> tuple[Position, float]:
        shares, leaves = zip(*self.leaves(), strict=True)
        return leaves[rng.choice(len(leaves), p=shares)].propose(rng, target, position)
