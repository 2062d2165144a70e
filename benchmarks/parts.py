"""Decoding and start-up, each alone."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from pydicom import dcmread
from pydicom.pixels import get_decoder, pixel_array

from benchmarks.exams import USUAL
from benchmarks.rig.nodes import Node, dcmtk
from benchmarks.rig.processes import LOOPBACK, until
from benchmarks.stock import best_of
from mammography.images.pixels import decode


def decoding(folder: Path) -> Iterator[str]:
    source = USUAL.write(folder / "plain")[0]
    files = {"JPEG 2000": replace(USUAL, jpeg2000=True).write(folder / "j2k")[0]}
    for name, command in (("JPEG Lossless", ("dcmcjpeg", "+e1")), ("JPEG-LS", ("dcmcjpls",)), ("RLE", ("dcmcrle",))):
        files[name] = folder / f"{name}.dcm"
        dcmtk(*command, source, files[name])
    for name, path in files.items():
        dataset = dcmread(path)
        ours, plugins = (
            best_of(3, partial(decode, dataset)),
            get_decoder(dataset.file_meta.TransferSyntaxUID).available_plugins,
        )
        if not plugins:
            yield f"{name}: {ours:.3f} s; pydicom has no plug-in for it here: pip install python-gdcm"
            continue
        theirs = {plugin: best_of(3, partial(pixel_array, dataset, decoding_plugin=plugin)) for plugin in plugins}
        others = "; ".join(f"{plugin} {seconds:.3f} s, {seconds / ours:.1f}x" for plugin, seconds in theirs.items())
        yield f"{name}: {ours:.3f} s; pydicom with {others}"


def start_up(folder: Path) -> Iterator[str]:
    node, times = Node(folder), []
    for _ in range(3):
        start = time.perf_counter()
        with node:
            dcmtk("echoscu", "-aet", "MODALITY", "-aec", "MAMMONODE", LOOPBACK, node.port)
            times.append(time.perf_counter() - start)
    with node:
        start = time.perf_counter()
        until(lambda: node.worker_pids("analyse"), "the worker")
        worker = time.perf_counter() - start
        command = best_of(3, lambda: node.run("studies"))
    yield (
        f"Start to first C-ECHO: {max(times):.2f} s at worst; from then to a warmed-up worker: {worker:.1f} s; "
        f"`studies`: {command:.2f} s"
    )
