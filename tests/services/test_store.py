from functools import partial

import pytest

from tap_services import Refusal
from tap_services.metrics import ServiceMetrics
from tap_services.settings import MIB, Limits
from tap_services.store import Store


def new_store(**limits):
    metrics = ServiceMetrics("bs", [])
    return Store("channels", "max_ues", Limits(**limits), metrics), metrics.registry


def test_the_least_recently_used_is_evicted_and_counted():
    store, registry = new_store(max_ues=2, idle_s=0)
    store.put(("a",), 1)
    store.put(("b",), 2)
    store.get(("a",))
    store.put(("c",), 3)
    assert [store.get((key,)) for key in "abc"] == [1, None, 3]
    assert registry.get_sample_value("tap_bs_evictions_total", {"kind": "channels"}) == 1


def test_bytes_are_bounded_without_harm_to_those_in_use():
    store, registry = new_store(max_state_mib=1)
    for _ in range(3):
        store.put(("a",), 1, MIB - 10)
    with pytest.raises(Refusal, match="max_state_mib"):
        store.put(("b",), 2, 11)
    assert store.get(("a",)) == 1
    assert registry.get_sample_value("tap_bs_held_bytes", {"kind": "channels"}) == MIB - 10


def test_a_value_that_could_never_fit_evicts_nothing():
    store, _ = new_store(max_state_mib=1, idle_s=0)
    store.put(("a",), 1)
    with pytest.raises(Refusal):
        store.put(("b",), 2, MIB + 1)
    assert store.get(("a",)) == 1


def test_a_link_counts_once_for_as_long_as_any_value_keeps_it(calibrated):
    (store, registry), link, sizes = new_store(), calibrated(), []
    for change in [partial(store.put, (key,), key, 10, link) for key in "ab"] + [
        partial(store.pop, (k,)) for k in "ab"
    ]:
        change()
        sizes.append(registry.get_sample_value("tap_bs_held_bytes", {"kind": "channels"}))
    shared = link.indices.nbytes + link.calibration.gains.nbytes
    assert sizes == [shared + 10, shared + 20, shared + 10, 0]
