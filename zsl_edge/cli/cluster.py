"""`zsl-edge classify --ray`."""

import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence

import typer

from zsl_edge.cli.inputs import STDIN, without_comments
from zsl_edge.cli.summary import outcome_lines
from zsl_edge.cli.terminal import say
from zsl_edge.cluster.inputs import Input, Lister, refuse_camera
from zsl_edge.cluster.job import Job
from zsl_edge.cluster.pool import Pool, cluster_nodes
from zsl_edge.cluster.session import check_address, connected
from zsl_edge.cluster.settings import Settings
from zsl_edge.cluster.storage import METADATA_SWITCH, Location
from zsl_edge.cluster.worker import WorkerConfig
from zsl_runtime.backends.devices import CPU, Device
from zsl_runtime.core.display import counted
from zsl_runtime.core.errors import ImageError, ZslError
from zsl_runtime.core.progress import stage
from zsl_runtime.media.detections.file import Detections
from zsl_runtime.media.path_list import read_path_list
from zsl_runtime.media.video.addresses import is_uri, public_uri
from zsl_runtime.pipeline.options import Options

_MOST_PATHS_CHECKED = 100


def classify_on_ray(
    address: str, sources: Sequence[str], output: str, options: Options, detections: Detections | None
) -> None:
    output = output if is_uri(output) else os.path.abspath(output)
    _check_sources(sources)
    if (device := Device.parse(options.device)).index:
        raise ZslError(f"Ray gives each worker its GPU, so write --device {device.kind}.")
    settings, job = Settings.gather(options), Job(output)
    job.check_folder()
    # Before Ray starts, but for the device, which depends on the cluster.
    record = settings.record()
    job.check_settings(record | {"device": (job.record() or record)["device"]})
    check_address(address)
    lister = Lister()
    with job.claimed(), connected(address):
        nodes, bundle = cluster_nodes(), settings.bundle
        pool = Pool.fitting(nodes, device, suits_gpus=not bundle or bundle.manifest.target != CPU)
        if not pool.has_gpus and device.kind != CPU and any(node.get("GPU") for node in nodes):
            say("Not using the cluster's GPUs: this bundle is for the CPU. Export it with a GPU target.")
        settings = settings.on(device.kind if pool.has_gpus else CPU)
        job.begin(record := settings.record())
        with stage("Listing inputs", None) as advance:
            inputs = lister.inputs(_with_stdin(sources))
            job.plan(_matched(inputs, detections) if detections else inputs, advance)
        if not job.planned():
            raise ZslError(f"No images were found ({counted(lister.skipped, 'file')} skipped).")
        named = [path for path in sources if path != STDIN and not is_uri(path)][:_MOST_PATHS_CHECKED]
        switches = {METADATA_SWITCH: os.environ.get(METADATA_SWITCH, "true")}
        shared = [*map(os.path.abspath, named), *job.sample_paths()]
        config = WorkerConfig(output, settings, record, shared, switches)
        rate = _finish(job, pool, config)
    outcomes = job.outcomes()
    say(*outcome_lines(outcomes, "event" if options.events else "row", lister.skipped, rate))
    if outcomes["error", None]:
        raise typer.Exit(1)


def _matched(inputs: Iterable[Input], detections: Detections) -> Iterator[Input]:
    """Only the driver sees all photos, and so whether two of them would take the same boxes."""
    inputs = list(inputs)
    detections.expect(item.source for item in inputs)
    for item in inputs:
        try:
            detections.claim(item.source)
        except ImageError as error:
            item = item._replace(error=item.error or str(error))
        yield item
    detections.note_matches()


def _finish(job: Job, pool: Pool, config: WorkerConfig) -> str:
    """Gives the speed, in words."""
    if not (parts := job.unfinished()):
        return "nothing was left to do"
    each = "a GPU" if pool.has_gpus else counted(pool.cores, "core")
    earlier = f"; {done:,} finished earlier" if (done := len(job.finished())) else ""
    workers = counted(min(pool.actors, len(parts)), "worker")
    say(f"{counted(len(parts), 'part')} for {workers} with {each} each{earlier}.")
    images, started, described = 0, time.perf_counter(), set()
    with stage("Classifying parts", len(parts)) as advance:
        for result in pool.run(config, parts):
            if result.fault:
                raise ZslError(result.fault)
            if result.description not in described:
                described.add(result.description)
                say(f"{result.description}; {counted(result.labels, 'label')}.")
            images += result.images
            advance()
    if lost := job.unfinished():
        raise ZslError(
            f"{counted(len(lost), 'part')} could not be finished, such as that of "
            f"{job.inputs_of(lost[0])[0].source}. Ray's logs say why. The same command tries them again."
        )
    return f"{images / (time.perf_counter() - started):.1f} images/s, with the workers' start"


def _check_sources(sources: Sequence[str]) -> None:
    for source in sources:
        refuse_camera(source)
        if is_uri(source):
            if not Location.of(source).exists():
                raise ZslError(f"There is nothing at {public_uri(source)}.")
        elif source != STDIN:
            os.stat(source)


def _with_stdin(sources: Sequence[str]) -> Iterator[str]:
    for source in sources:
        if source != STDIN:
            yield source
            continue
        for lines in read_path_list(sys.stdin.fileno()):
            yield from without_comments(lines)
