"""The commands. Each hands its flags to the Python function of the same name."""

import json
from collections.abc import Iterable
from importlib.metadata import version
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import protox_ray
from protox_ray.cli import explanation, subjects, summary
from protox_ray.cli import options as o
from protox_ray.cli.audit import audit
from protox_ray.cli.check import check
from protox_ray.cli.command import add_command
from protox_ray.cli.diagnose import diagnose
from protox_ray.cli.export import export
from protox_ray.cli.stress import stress
from protox_ray.cli.tree import tree
from protox_ray.credentials import without_credentials

app = Typer(
    help="Explain a trained reinforcement-learning agent with a small tree or a few prototypes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback(invoke_without_command=True)
def program(
    show_version: Annotated[bool, Option("--version", help="Print the version.")] = False,
) -> None:
    if show_version:
        print(f"protox-ray {version('protox-ray')}")
        raise Exit


def run(
    *,
    config: Annotated[str | None, Argument(help="A YAML file. Unset, the demo.")] = None,
    out: o.Out = None,
    trust: o.Trust = False,
    settings: o.Settings,
    device: o.Device = None,
) -> None:
    """Run the whole pipeline: agent, demonstrations, tree, prototypes and report."""
    chosen = settings(protox_ray.run, device=device)
    summary.show(protox_ray.run(config, out=out, trust=trust, **chosen))


def train(
    *,
    env: subjects.Env,
    out: Annotated[str | None, Option(metavar="PATH", help="A folder, or a .zip file.")] = None,
    algo: Annotated[
        str | None, Option(help="ppo (the default), a2c, dqn, td3, ddpg or sac.")
    ] = None,
    library: Annotated[str | None, Option(help="sb3 (the default) or rllib.")] = None,
    steps: Annotated[int | None, Option(help="Unset, what the task's preset needs.")] = None,
    settings: o.Settings,
    device: o.Device = None,
) -> None:
    """Train an agent, and keep the best of its checkpoints."""
    chosen = settings(protox_ray.train, algo=algo, library=library, steps=steps, device=device)
    result = protox_ray.train(env, out=out, **chosen)
    summary.show(result, f"Saved in {without_credentials(out or result.folder)}")


def evaluate(
    *,
    env: subjects.Env,
    agent: subjects.Agent,
    episodes: Annotated[int | None, Option(help="Unset, 100.")] = None,
    as_json: o.Json = False,
    settings: o.Settings,
) -> None:
    """Play any policy, ours included. Episode i resets with seed + i."""
    figures = protox_ray.evaluate(env, agent, **settings(protox_ray.evaluate, episodes=episodes))
    _print([_as_json(figures)] if as_json else summary.evaluation(figures))


def record(
    *,
    env: subjects.Env,
    agent: subjects.Agent,
    out: o.Out = None,
    steps: Annotated[int | None, Option(help="At least this many. Unset, 30,000.")] = None,
    seeds: Annotated[
        str | None, Option(metavar="42,76,…", help="Exactly these episodes of evaluate or audit.")
    ] = None,
    noise: Annotated[float | None, Option(help="The share of random executed actions.")] = None,
    frames: Annotated[bool, Option("--frames", help="Store rendered pictures too.")] = False,
    names: subjects.Names,
    settings: o.Settings,
) -> None:
    """Record an agent's episodes into Parquet."""
    flags = {"steps": steps, "seeds": seeds, "noise": noise, "frames": frames or None}
    chosen = settings(protox_ray.record, **flags)
    print(f"Saved in {protox_ray.record(subjects.named(env, names), agent, out=out, **chosen)}")


def prototypes(
    *,
    data: subjects.Data,
    out: o.Out = None,
    recipe: Annotated[
        str | None, Option(help="supervised (the default), paper or authors.")
    ] = None,
    encoder: Annotated[str | None, Option(help="compact (the default) or resnet18.")] = None,
    max_prototypes: Annotated[int | None, Option(help="How many may remain.")] = None,
    action_names: o.ActionNames = None,
    env: subjects.OptionalEnv,
    agent: subjects.OptionalAgent,
    settings: o.Settings,
    device: o.Device = None,
) -> None:
    """Train ProtoX on demonstrations. With the agent, it learns the agent's reasons too."""
    data = subjects.named(data, subjects.names(action_names=action_names))
    flags = {"recipe": recipe, "encoder": encoder, "max_prototypes": max_prototypes}
    chosen = settings(protox_ray.fit_prototypes, **flags, device=device)
    summary.show(protox_ray.fit_prototypes(data, env=env, agent=agent, out=out, **chosen))


def predict(
    model: o.Model,
    data: subjects.Data,
    out: Annotated[
        str | None,
        Option(
            metavar="FILE", help=".npy, or .csv with each action's row. Unset, they are printed."
        ),
    ] = None,
) -> None:
    """Give the model's action for each row of the demonstrations, by episode and step."""
    actions = protox_ray.predict(model, data, out=out)
    _print(
        [f"Saved {len(actions):,} actions in {without_credentials(out)}"]
        if out
        else map(str, actions.tolist())
    )


def explain(
    *,
    model: o.Model,
    data: subjects.Data,
    step: o.Step,
    as_json: o.Json = False,
    agent: subjects.OptionalAgent,
    env: subjects.OptionalEnv,
) -> None:
    """Say why the model acts as it does at one step, and for a tree what would change that."""
    why = protox_ray.explain(model, data, step, agent=agent, env=env)
    _print([_as_json(why)] if as_json else explanation.lines(why))


def compare(
    *,
    first: o.Model,
    second: o.Model,
    data: subjects.Data,
    step: o.Step,
    out: o.Out = None,
    agent: Annotated[
        list[str] | None,
        Option(metavar="SOURCE", help="Each model's agent, in their order, to show its own map."),
    ] = None,
    agent_arg: o.AgentArg = None,
    trust: o.Trust = False,
    env: subjects.OptionalEnv,
) -> None:
    """Put two prototype models' explanations of one state side by side."""
    sources: Iterable[str | None] = agent or [None]  # which refuses flags that need one
    agents = list(filter(None, (subjects.agent(source, agent_arg, trust) for source in sources)))
    summary.show(protox_ray.compare(first, second, data, step, agents=agents, env=env, out=out))


def sweep(
    *,
    configs: Annotated[
        list[str],
        Argument(metavar="TUNE_CONFIG...", help="YAML files, or encoder, protox or tree for ours."),
    ],
    out: o.Out = None,
    data: subjects.OptionalData,
    env: subjects.OptionalEnv,
    agent: subjects.OptionalAgent,
    settings: o.Settings,
    device: o.Device = None,
) -> None:
    """Search settings with Ray Tune. The best trial becomes an ordinary output folder."""
    chosen = settings(protox_ray.sweep, device=device)
    summary.show(protox_ray.sweep(configs, data=data, env=env, agent=agent, out=out, **chosen))


def report(folder: Annotated[str, Argument(metavar="DIR", help="A finished run.")]) -> None:
    """Draw report.html again from a run's stored data."""
    print(f"Report: {protox_ray.draw_report(folder)}")


def _as_json(found: object) -> str:
    """JSON has no infinity or NaN, which a sensor may read. They become null."""
    return json.dumps(json.loads(json.dumps(found), parse_constant=lambda _: None))


def _print(lines: Iterable[str]) -> None:
    print(*lines, sep="\n")


# In the order of `protox --help`.
for _command in (
    *(run, train, evaluate, check, audit, stress, diagnose, record, tree, prototypes),
    *(predict, explain, compare, sweep, export, report),
):
    add_command(app, _command)
