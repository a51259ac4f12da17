"""The sections of floors.py that call the services and the command."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

import httpx
import numpy as np
from common import median_seconds, noisy, race, table
from floors_inputs import LINKS, traced
from services_speed import empty_service

from tap_core import Decoder, Encoder, precoding
from tap_core.link.profiles import NR
from tap_services import Client, Credentials, Delivery, Outputs, PrecoderOptions, Window, connection
from tap_services.processes import running_link
from tap_services.v1 import bs_pb2, bs_pb2_grpc

SERVED = "24 × 2", "51 × 16 × 2", "1021 × 35 (primes)", "3276 × 256 × 4"
SVD = {"scheme": "svd", "normalisation": "total", "subband": 4}
FIRST_REPORT = "import numpy as np, tap_core as t; t.Encoder(t.Link(64, 1e6, cols=4)).encode(np.ones((1, 1, 4, 64)), 0)"


def beside(served, *floor):
    """The floor is the sum of its parts' times."""
    bursts = int(np.clip(0.06 / median_seconds(served, 0), 3, 25))
    calls = {place: lambda _, call=call: call() for place, call in enumerate((served, *floor))}
    real, *parts = map(np.median, race(calls, bursts, 1 if bursts < 10 else 4).values())
    return f"{real:.3g} ({real / sum(parts):.1f})"


def query_of(link):
    return {field: getattr(link, field) for field in ("subcarriers", "spacing_hz", "rx", "pols", "rows", "cols")}


def encoding_cells(client, http, h):
    library, wrong = partial(Encoder(client.link).encode, h), h.reshape(1, 1, 1, -1)
    post = partial(http.post, "/v1/encode", params=query_of(client.link))
    whole, too_long = h.tobytes(), h.tobytes() + b"0"
    with client.stream(depth=1) as stream:
        for call in client.encode, stream.encode:
            served, refused = (partial(call, [Window(each, "a", withhold=True)]) for each in (h, wrong))
            yield beside(lambda served=served: served()[0].report, refused, library)
    yield beside(lambda: post(content=whole).raise_for_status(), partial(post, content=too_long), library)


def decoding_cells(client, http, empty, h):
    report, decoder, query = Encoder(client.link).encode(h), Decoder(client.link), query_of(client.link)
    decode = partial(decoder.decode, report)

    def precode():
        return precoding.svd(decode(), normalisation="total", subband=SVD["subband"]).weights

    def call(outputs, part):
        return getattr(client.decode([Delivery(report)], outputs)[0], part)

    def post(path, params):
        return http.post(path, params=params, content=report.pack()).raise_for_status()

    for library, outputs, part, path, params in (
        (decode, Outputs(channel=True), "channel", "/v1/decode", query),
        (precode, Outputs(precoder=PrecoderOptions(**SVD)), "precoder", "/v1/precode", query | SVD),
    ):
        request = bs_pb2.DecodeRequest(cell=str(library().nbytes))
        for served in partial(call, outputs, part), partial(post, path, params):
            yield beside(served, lambda request=request: empty.Decode(request).answers[0].channel.data, library)


def services():
    """One snapshot to a report, and a report to a channel or to an SVD precoder.

    Floors: the library's time, plus for encoding the same bytes sent to a call that refuses them, and for the rest an
    empty gRPC call that answers with as many bytes.
    """
    with (
        running_link() as (ue, bs),
        empty_service() as (_, address),
        connection.connect(address, Credentials()) as channel,
        httpx.Client(base_url=ue.url, trust_env=False, timeout=60) as ue_http,
        httpx.Client(base_url=bs.url, trust_env=False, timeout=60) as bs_http,
    ):

        def row(name):
            h, empty = noisy(traced(LINKS[name]), 20), bs_pb2_grpc.BsServiceStub(channel)
            with Client(LINKS[name], ue=ue.address, bs=bs.address) as client:
                return name, *encoding_cells(client, ue_http, h), *decoding_cells(client, bs_http, empty, h)

        header = "Encode, gRPC", "Stream", "HTTP", "Decode, gRPC", "HTTP", "Precode, gRPC", "HTTP"
        table(("Tones × ports × rx", *header), map(row, SERVED))


def start_up():
    """Seconds for a new process, with a warm cache. Floor: importing NumPy, SciPy's FFT and Numba."""

    def process(*arguments):
        return median_seconds(partial(subprocess.run, [sys.executable, *arguments], check=True, capture_output=True), 0)

    floor = process("-c", "import numpy, scipy.fft, numba")
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/h.npy", traced(NR, 8))
        command = "-m", "tap_cli"
        describe = "--axes", "time,rx,port,subcarrier", "--spacing-hz", "360e3"
        times = {
            "first report": process("-c", FIRST_REPORT),
            "`tap-csi --help`": process(*command, "--help"),
            "`tap-csi encode`": process(*command, "encode", f"{folder}/h.npy", *describe, "-o", f"{folder}/h.tap"),
            "`tap-csi decode`": process(*command, "decode", f"{folder}/h.tap", "-o", f"{folder}/out.npy"),
        }
    table(("Process", "Time"), [(name, f"{taken:.2f} ({taken / floor:.1f})") for name, taken in times.items()])


def compiling():
    """Seconds for a new process, with an empty cache."""

    def seconds(*arguments):
        with tempfile.TemporaryDirectory() as cache:
            start, environment = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
            return f"{time.perf_counter() - start:.0f}"

    demo = "-m", "tap_cli", "demo", "--reports", "1"
    table(("First report", "The demo's"), [(seconds("-c", FIRST_REPORT), seconds(*demo))])
