"""Node selectors, evaluated over the whole table."""

from collections.abc import Iterable

import numpy as np

from berth.cache.arrays import Mask
from berth.cache.categories import MISSING
from berth.cache.table import NodeTable
from berth.model.selectors import NodeSelector, NodeSelectorTerm, Requirement


def meeting_all(table: NodeTable, requirements: Iterable[Requirement]) -> Mask:
    met = table.present.copy()
    for requirement in requirements:
        met &= _meeting(table, requirement)
    return met


def _matching_term(table: NodeTable, term: NodeSelectorTerm) -> Mask:
    if not term.match_expressions and not term.match_fields:
        return np.zeros(table.length, dtype=np.bool_)
    matched = meeting_all(table, term.match_expressions)
    for requirement in term.match_fields:
        named = np.zeros(table.length, dtype=np.bool_)
        named[[table.row_of[name] for name in requirement.values if name in table.row_of]] = True
        matched &= named if requirement.operator == "In" else ~named
    return matched


def matching_selector(table: NodeTable, selector: NodeSelector) -> Mask:
    def compute() -> Mask:
        matched = np.zeros(table.length, dtype=np.bool_)
        for term in selector.terms:
            matched |= _matching_term(table, term)
        return matched

    return table.memo(selector, compute)


def _meeting(table: NodeTable, requirement: Requirement) -> Mask:
    label = table.label(requirement.key)
    if requirement.operator in ("In", "NotIn"):
        listed = label.among(requirement.values)
        return listed if requirement.operator == "In" else ~listed
    if requirement.operator in ("Exists", "DoesNotExist"):
        labelled: Mask = label.ids != MISSING
        return labelled if requirement.operator == "Exists" else ~labelled
    return label.map(requirement.accepts).astype(np.bool_)
