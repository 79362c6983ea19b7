"""Exact inference of discrete variables, by removing them from tables of energies one at a time.

On a chain or a tree that is dynamic programming: min-sum, or with a β sum-product. It is all part of the graph, so a
derivative of the result gives the best states, or their probabilities.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from eblcli.engine import ops
from eblcli.engine.graph import Tensor, reshape
from eblcli.errors import InputError
from eblcli.model.builder import EnergyTable, Site

MAX_ENTRIES = 1 << 20
OUT_OF_REACH = 1e30


def joined(tables: Sequence[EnergyTable], first: Sequence[Site] = ()) -> EnergyTable:
    """Returns their sum, over the sites `first` and then all others."""
    sites = tuple(dict.fromkeys([*first, *(site for table in tables for site in table.sites)]))
    shape = tuple(site.states for site in sites)
    if math.prod(shape) > MAX_ENTRIES:
        names = ", ".join(dict.fromkeys(site.variable for site in sites))
        raise InputError(
            f"Exact inference of {names} needs a table of over {MAX_ENTRIES:,} energies. "
            "Join fewer discrete variables in a loop, or give them fewer states."
        )

    def stretched(table: EnergyTable) -> Tensor:
        indices = np.arange(table.energies.size).reshape([site.states for site in table.sites])
        indices = indices.transpose(np.argsort([sites.index(site) for site in table.sites]).tolist())
        indices = indices.reshape([site.states if site in table.sites else 1 for site in sites])
        return ops.take(table.energies, np.broadcast_to(indices, shape).reshape(shape or 1))

    return EnergyTable(
        sites, functools.reduce(ops.add, map(stretched, tables)) if tables else ops.fixed(np.zeros(shape or 1))
    )


def eliminated(tables: Iterable[EnergyTable], sites: Iterable[Site], beta: float | None = None) -> list[EnergyTable]:
    """Removes the sites by minimising, or with `beta` by marginalising. Those with the smallest tables go first."""
    left, waiting = dict(enumerate(tables)), list(sites)
    holders: dict[Site, set[int]] = defaultdict(set)
    for number, table in left.items():
        for site in table.sites:
            holders[site].add(number)

    def cost(site: Site) -> int:
        return math.prod(other.states for other in {s for n in holders[site] & left.keys() for s in left[n].sites})

    for number in range(len(left), len(left) + len(waiting)):
        waiting.remove(site := min(waiting, key=cost))
        table = joined([left.pop(n) for n in sorted(holders[site] & left.keys())], [site])
        left[number] = EnergyTable(table.sites[1:], ops.min_over(table.energies, beta))
        for other in table.sites[1:]:
            holders[other].add(number)
    return list(left.values())


def clamped(table: EnergyTable, site: Site, shares: Tensor) -> EnergyTable:
    """Returns the table with the site held at the state where `shares` is 1."""
    sites, energies = joined([table], [site])
    weights = ops.repeat(reshape(shares, (site.states, *[1] * (len(sites) - 1))), energies.shape)
    return EnergyTable(sites[1:], ops.sum_over(ops.multiply(energies, weights), 0))


def total(tables: Sequence[EnergyTable]) -> Tensor:
    """Adds up tables that have no sites left."""
    return reshape(joined(tables).energies, (1, 1, 1))


def forbidding(sites: Sequence[Site], truth: Sequence[Tensor]) -> list[EnergyTable]:
    """Returns tables that rule out one joint state, and keep a chain a chain.

    A flag beside each site may be up only if the flag before is, or the site differs from its truth. The last is up.
    """
    flags = [Site("differs so far", place, 2) for place in range(len(sites))]
    tables = []
    for place, (site, right) in enumerate(zip(sites, truth, strict=True)):
        entries = np.full((2, 2, site.states), -1)
        entries[0, 1] = np.arange(site.states)
        entries = entries[: 1 + (place > 0), place == len(sites) - 1 :]
        scope = (*flags[place - 1 : place], *flags[:-1][place : place + 1], site)
        tables.append(EnergyTable(scope, ops.take(ops.affine(right, OUT_OF_REACH), entries)))
    return tables
