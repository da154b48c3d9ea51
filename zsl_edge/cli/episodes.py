"""`zsl-edge evaluate --ways N --shots K`."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Annotated

import typer

from zsl_edge.cli.options import EPISODES
from zsl_edge.cli.terminal import say
from zsl_edge.describe import describe_bundle
from zsl_edge.evaluation.episodes import EpisodeResults, Protocol, evaluate_episodes
from zsl_edge.evaluation.evaluate import TestData
from zsl_edge.loading import choose_bundle, open_embedder
from zsl_runtime.backends.devices import Device
from zsl_runtime.core.declarations import Limits, Option
from zsl_runtime.core.errors import ZslError
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.pipeline.decide import Policy
from zsl_runtime.pipeline.options import Options

Ways = Annotated[
    int | None,
    Option(EPISODES, "N", f"Score random tasks of N classes; {Protocol.ways} by default.", Limits(2)),
]
Shots = Annotated[
    int | None,
    Option(EPISODES, "K", f"Examples of each class in a task; {Protocol.shots} by default.", Limits(1)),
]
Episodes = Annotated[
    int | None, Option(EPISODES, "N", f"How many tasks; {Protocol.episodes} by default.", Limits(2))
]


def choose_protocol(
    ways: int | None, shots: int | None, episodes: int | None, seed: int, others: Mapping[str, object]
) -> Protocol | None:
    """None unless episodes were asked for. They do not go with the `others` options."""
    if not (ways or shots or episodes):
        return None
    for name, given in others.items():
        if given:
            raise ZslError(
                f"`{name}` does not go with episodes, which draw labels and examples from the data."
            )
    return Protocol(ways or Protocol.ways, shots or Protocol.shots, episodes or Protocol.episodes, seed)


def run_episodes(
    test: TestData, options: Options, request: LabelRequest, protocol: Protocol, as_json: bool
) -> None:
    test.use_inner_folders()
    choice = choose_bundle(options.bundle, options.encoder)
    embedder = open_embedder(choice, Device.parse(options.device), options.fast)
    say(f"{describe_bundle(choice, embedder.bundle)}.")
    policy = Policy.of(embedder.bundle.manifest, options)
    results = evaluate_episodes(embedder, test, request, protocol, policy.threshold)
    print(json.dumps(asdict(results)) if as_json else _table(results))
    if results.errors:
        raise typer.Exit(1)


def _table(results: EpisodeResults) -> str:
    rows = [
        (
            "episodes",
            f"{results.episodes:,}",
            f"{results.ways}-way {results.shots}-shot, from {results.classes:,} classes",
        ),
        ("accuracy", f"{results.accuracy:.2f}", "the mean over episodes"),
        ("interval", f"{results.interval:.2f}", "95%, to either side of that mean"),
        ("unknown", f"{results.unknown:.1f}", "the share that classify would call unknown"),
    ]
    return "\n".join(f"{name:<9}{figure:>6}  {meaning}" for name, figure, meaning in rows)
