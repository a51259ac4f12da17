from itertools import product

import pytest

from tap_core import paper, quality
from tap_services.emulator.rival import fewest_bits


@pytest.mark.parametrize(("ue", "nmse"), [(0, 0.01), (1, 0.1), (2, 0.003)])
def test_the_papers_payload_gets_the_smallest_size_that_is_accurate_enough(link, window, ue, nmse):
    h = window(ue)

    def error(taps, width):
        return quality.nmse(h[0], paper.rebuild(link, *paper.parse(paper.encode(h, link, taps, width), link)))

    sizes = sorted((paper.payload_bits(link, *size), size) for size in product(range(1, 65), range(2, 17)))
    assert fewest_bits(link, h[0], nmse) == next(bits for bits, size in sizes if error(*size) <= nmse)


def test_an_accuracy_that_the_paper_cannot_reach_counts_as_the_least_that_it_could_take(link, window):
    assert fewest_bits(link, window()[0], 1e-14) == paper.payload_bits(link, 65, 2)
