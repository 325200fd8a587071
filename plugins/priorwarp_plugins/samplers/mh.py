import bisect
import itertools

import numpy as np
import pydantic

from priorwarp import (
    Dial,
    ExperimentError,
    MarkovSampler,
    Position,
    Proposal,
    Target,
    Transition,
    TunedProposal,
    acceptance,
)

_SHARE_OF_THE_REST = 0.25


class MetropolisHastings(MarkovSampler):
    """Propose, then accept with the probability that keeps the posterior. It needs only what its proposals need.

    Blocks that no proposal names, such as the pose and the noise, get a random walk.
    """

    proposal: Proposal = pydantic.Field(default="pcn", validate_default=True)
    thin: pydantic.PositiveInt = 10

    def requirements(self) -> frozenset[str]:
        return frozenset(need for _, leaf in self.proposal.leaves() for need in leaf.needs)

    def transition(self, target: Target, mode: Position) -> Transition:
        leaves = self.proposal.leaves()
        for _, leaf in leaves:
            if unknown := [name for name in leaf.blocks if name not in mode]:
                raise ExperimentError(
                    f"The proposal '{leaf.type_name}' names the block '{unknown[0]}'. "
                    f"This posterior has {', '.join(mode)}."
                )
        if rest := [name for name in mode if all(leaf.blocks and name not in leaf.blocks for _, leaf in leaves)]:
            leaves.append((_SHARE_OF_THE_REST, Proposal.build({"type": "random_walk", "blocks": rest})))
        return _Moves(leaves, target, mode)


class _Moves(Transition):
    def __init__(self, leaves: list[tuple[float, Proposal]], target: Target, mode: Position) -> None:
        self.ends = list(itertools.accumulate(share for share, _ in leaves))
        self.moves: list[tuple[str, Proposal]] = []
        names = [leaf.type_name for _, leaf in leaves]
        for place, (name, (_, leaf)) in enumerate(zip(names, leaves, strict=True)):
            label = name if names.count(name) == 1 else f"{name}_{names[: place + 1].count(name)}"
            self.moves.append((label, leaf.prepared(target, mode)))
        tuned = {label: move for label, move in self.moves if isinstance(move, TunedProposal)}
        self.dials = {label: move.dial(target, mode) for label, move in tuned.items()}
        for move in tuned.values():
            target.metric(mode, move.blocks)  # Built here, it serves all the chains.

    def advance(
        self, rng: np.random.Generator, target: Target, position: Position, dials: dict[str, Dial]
    ) -> tuple[Position, dict[str, float]]:
        label, move = self.moves[bisect.bisect_left(self.ends, rng.random() * self.ends[-1])]
        if isinstance(move, TunedProposal):
            changes, ratio = move.move(rng, target, position, dials[label].value)
        else:
            changes, ratio = move.propose(rng, target, position)
        proposed = position | {name: target.device.asarray(block) for name, block in changes.items()}
        chance = acceptance(target.log_density(proposed) - target.log_density(position) + ratio)
        is_taken = rng.random() < chance
        statistics = {f"{what}_{name}": 0.0 for name, _ in self.moves for what in ("accepted", "proposed")}
        statistics |= {f"accepted_{label}": float(is_taken), f"proposed_{label}": 1.0, "acceptance_rate": chance}
        statistics |= {f"step_size_{name}": dial.value for name, dial in dials.items()}
        if isinstance(move, TunedProposal):
            dials[label].turn(2 * (chance - move.aim))
        return proposed if is_taken else position, statistics
