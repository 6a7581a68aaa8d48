"""Loaded with --plugin, so that a test need not wait a minute for past use to be written."""

import berth
from berth.runtime.usage import keeper, ledger_keeper

keeper._SAVE_EVERY_SECONDS = ledger_keeper._SAVE_EVERY_SECONDS = 0.2


@berth.node_filter("were not wanted")
def any_node(pod, node):
    return True
