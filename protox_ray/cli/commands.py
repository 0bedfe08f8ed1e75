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
from protox_ray.cli.export import export
from protox_ray.cli.tree import tree
from protox_ray.errors import without_credentials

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


@app.command()
def run(
    config: Annotated[str | None, Argument(help="A YAML file. Unset, the demo.")] = None,
    out: o.Out = None,
    set_: o.Set = None,
    seed: o.Seed = None,
    trust: o.Trust = False,
    workers: o.Workers = None,
    address: o.Address = None,
    device: o.Device = None,
) -> None:
    """Run the whole pipeline: agent, demonstrations, tree, prototypes and report."""
    settings = o.settings(protox_ray.run, set_, seed=seed)
    settings |= o.given(workers=workers, address=address, device=device)
    summary.show(protox_ray.run(config, out=out, trust=trust, **settings))


@app.command()
def train(
    env: o.Env,
    out: Annotated[str | None, Option(metavar="PATH", help="A folder, or a .zip file.")] = None,
    algo: Annotated[
        str | None, Option(help="ppo (the default), a2c, dqn, td3, ddpg or sac.")
    ] = None,
    library: Annotated[str | None, Option(help="sb3 (the default) or rllib.")] = None,
    steps: Annotated[int | None, Option(help="Unset, what the task's preset needs.")] = None,
    set_: o.Set = None,
    seed: o.Seed = None,
    env_arg: o.EnvArg = None,
    wrapper: o.Wrapper = None,
    workers: o.Workers = None,
    address: o.Address = None,
    device: o.Device = None,
) -> None:
    """Train an agent, and keep the best of its checkpoints."""
    settings = o.settings(
        protox_ray.train, set_, algo=algo, library=library, steps=steps, seed=seed
    )
    settings |= o.given(workers=workers, address=address, device=device)
    result = protox_ray.train(subjects.environment(env, env_arg, wrapper), out=out, **settings)
    summary.show(result, f"Saved in {without_credentials(out or result.folder)}")


@app.command()
def evaluate(
    env: o.Env,
    agent: o.Agent,
    episodes: Annotated[int | None, Option(help="Unset, 100.")] = None,
    as_json: o.Json = False,
    set_: o.Set = None,
    seed: o.Seed = None,
    env_arg: o.EnvArg = None,
    wrapper: o.Wrapper = None,
    agent_arg: o.AgentArg = None,
    trust: o.Trust = False,
    vecnormalize: o.VecNormalize = None,
    workers: o.Workers = None,
    address: o.Address = None,
) -> None:
    """Play any policy, ours included. Episode i resets with seed + i."""
    figures = protox_ray.evaluate(
        subjects.environment(env, env_arg, wrapper),
        subjects.agent(agent, agent_arg, trust, vecnormalize),
        **o.settings(protox_ray.evaluate, set_, episodes=episodes, seed=seed)
        | o.given(workers=workers, address=address),
    )
    _print([json.dumps(figures)] if as_json else summary.evaluation(figures))


app.command()(audit)


@app.command()
def record(
    env: o.Env,
    agent: o.Agent,
    out: o.Out = None,
    steps: Annotated[int | None, Option(help="At least this many. Unset, 30,000.")] = None,
    seeds: Annotated[
        str | None, Option(metavar="42,76,…", help="Exactly these episodes of evaluate or audit.")
    ] = None,
    noise: Annotated[float | None, Option(help="The share of random executed actions.")] = None,
    frames: Annotated[bool, Option("--frames", help="Store rendered pictures too.")] = False,
    feature_names: o.FeatureNames = None,
    action_names: o.ActionNames = None,
    set_: o.Set = None,
    seed: o.Seed = None,
    env_arg: o.EnvArg = None,
    wrapper: o.Wrapper = None,
    agent_arg: o.AgentArg = None,
    trust: o.Trust = False,
    vecnormalize: o.VecNormalize = None,
    workers: o.Workers = None,
    address: o.Address = None,
) -> None:
    """Record an agent's episodes into Parquet."""
    folder = protox_ray.record(
        subjects.environment(env, env_arg, wrapper, **subjects.names(feature_names, action_names)),
        subjects.agent(agent, agent_arg, trust, vecnormalize),
        out=out,
        **o.settings(protox_ray.record, set_, steps=steps, noise=noise, frames=frames or None)
        | o.given(seed=seed, seeds=seeds, workers=workers, address=address),
    )
    print(f"Saved in {folder}")


app.command()(tree)


@app.command()
def prototypes(
    data: o.Data,
    out: o.Out = None,
    recipe: Annotated[
        str | None, Option(help="supervised (the default), paper or authors.")
    ] = None,
    encoder: Annotated[str | None, Option(help="compact (the default) or resnet18.")] = None,
    max_prototypes: Annotated[int | None, Option(help="How many may remain.")] = None,
    action_names: o.ActionNames = None,
    set_: o.Set = None,
    seed: o.Seed = None,
    data_arg: o.DataArg = None,
    env: o.Env = None,
    env_arg: o.EnvArg = None,
    wrapper: o.Wrapper = None,
    agent: o.Agent = None,
    agent_arg: o.AgentArg = None,
    trust: o.Trust = False,
    workers: o.Workers = None,
    address: o.Address = None,
    device: o.Device = None,
) -> None:
    """Train ProtoX on demonstrations. With the agent, it learns the agent's reasons too."""
    result = protox_ray.fit_prototypes(
        subjects.data(data, data_arg, **subjects.names(None, action_names)),
        env=subjects.environment(env, env_arg, wrapper),
        agent=subjects.agent(agent, agent_arg, trust, None),
        out=out,
        **o.settings(protox_ray.fit_prototypes, set_, recipe=recipe, encoder=encoder, seed=seed)
        | o.given(max_prototypes=max_prototypes, workers=workers, address=address, device=device),
    )
    summary.show(result)


@app.command()
def predict(
    model: o.Model,
    data: o.Data,
    out: Annotated[
        str | None,
        Option(
            metavar="FILE", help=".npy, or .csv with each action's row. Unset, they are printed."
        ),
    ] = None,
    data_arg: o.DataArg = None,
) -> None:
    """Give the model's action for each row of the demonstrations, by episode and step."""
    actions = protox_ray.predict(model, subjects.data(data, data_arg), out=out)
    _print(
        [f"Saved {len(actions):,} actions in {without_credentials(out)}"]
        if out
        else map(str, actions.tolist())
    )


@app.command()
def explain(
    model: o.Model,
    data: o.Data,
    step: o.Step,
    as_json: o.Json = False,
    data_arg: o.DataArg = None,
    agent: o.Agent = None,
    agent_arg: o.AgentArg = None,
    trust: o.Trust = False,
    vecnormalize: o.VecNormalize = None,
    env: o.Env = None,
    env_arg: o.EnvArg = None,
    wrapper: o.Wrapper = None,
) -> None:
    """Say why the model acts as it does at one step, and for a tree what would change that."""
    why = protox_ray.explain(
        model,
        subjects.data(data, data_arg),
        step,
        agent=subjects.agent(agent, agent_arg, trust, vecnormalize),
        env=subjects.environment(env, env_arg, wrapper),
    )
    _print([json.dumps(why)] if as_json else explanation.lines(why))


@app.command()
def compare(
    first: o.Model,
    second: o.Model,
    data: o.Data,
    step: o.Step,
    out: o.Out = None,
    data_arg: o.DataArg = None,
    agent: Annotated[
        list[str] | None,
        Option(metavar="SOURCE", help="Each model's agent, in their order, to show its own map."),
    ] = None,
    agent_arg: o.AgentArg = None,
    trust: o.Trust = False,
    env: o.Env = None,
    env_arg: o.EnvArg = None,
    wrapper: o.Wrapper = None,
) -> None:
    """Put two prototype models' explanations of one state side by side."""
    sources: Iterable[str | None] = agent or [None]  # which refuses flags that need one
    agents = [subjects.agent(source, agent_arg, trust, None) for source in sources]
    result = protox_ray.compare(
        first,
        second,
        subjects.data(data, data_arg),
        step,
        agents=list(filter(None, agents)),
        env=subjects.environment(env, env_arg, wrapper),
        out=out,
    )
    summary.show(result)


@app.command()
def sweep(
    configs: Annotated[
        list[str],
        Argument(metavar="TUNE_CONFIG...", help="YAML files, or encoder, protox or tree for ours."),
    ],
    out: o.Out = None,
    set_: o.Set = None,
    seed: o.Seed = None,
    data: o.Data = None,
    data_arg: o.DataArg = None,
    env: o.Env = None,
    env_arg: o.EnvArg = None,
    wrapper: o.Wrapper = None,
    agent: o.Agent = None,
    agent_arg: o.AgentArg = None,
    trust: o.Trust = False,
    vecnormalize: o.VecNormalize = None,
    workers: o.Workers = None,
    address: o.Address = None,
    device: o.Device = None,
) -> None:
    """Search settings with Ray Tune. The best trial becomes an ordinary output folder."""
    result = protox_ray.sweep(
        configs,
        data=subjects.data(data, data_arg),
        env=subjects.environment(env, env_arg, wrapper),
        agent=subjects.agent(agent, agent_arg, trust, vecnormalize),
        out=out,
        **o.settings(protox_ray.sweep, set_, seed=seed)
        | o.given(workers=workers, address=address, device=device),
    )
    summary.show(result)


app.command()(export)


@app.command()
def report(folder: Annotated[str, Argument(metavar="DIR", help="A finished run.")]) -> None:
    """Draw report.html again from a run's stored data."""
    print(f"Report: {protox_ray.draw_report(folder)}")


def _print(lines: Iterable[str]) -> None:
    print(*lines, sep="\n")
