"""The training loop."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax.sharding import NamedSharding

from tldb.analysis.resolve import Param
from tldb.errors import Error
from tldb.ir.module import Array as KeyedArray
from tldb.settings import Settings
from tldb.tensor.cache import compilation_cache
from tldb.tensor.grounded import Array, precision
from tldb.tensor.pieces import COPIED
from tldb.training.batches import Batches, batches, mesh_for
from tldb.training.checkpoints import Checkpoint
from tldb.training.demand import Demand
from tldb.training.function import Function, Params
from tldb.training.grounded import Grounded
from tldb.training.schedule import History, Schedule


class _Best(NamedTuple):
    """By the validation loss."""

    params: Params
    step: int = 0
    loss: float = math.inf
    checks_since: int = 0


class _Position(NamedTuple):
    """How far a training has come. It is replaced as a whole, so an interruption never finds it half updated."""

    step: int
    params: Params
    state: Any  # the optimizer's
    key: Array
    best: _Best


def train(
    loss: Grounded,
    checked: Grounded | None,
    schedule: Schedule,
    settings: Settings,
    checkpoint: Checkpoint | None = None,
) -> tuple[Params, History]:
    """The parameters after the last step, or with a validation loss, those that were best by it."""
    for name, part in (("`Loss`", loss), ("the validation loss", checked)):
        if part and part.parameters and not _reads_parameters(part.function):
            raise Error(f"{name} has no matches in the data, so the parameters have no effect on it")
    optimizer, losses, checks = _optimizer(schedule), list[float](), dict[int, float]()
    with precision(loss.function.dtype), compilation_cache(), _progress(schedule) as show:
        functions, sharding = _losses(loss, schedule, settings.seed)
        validation, others = (checked.evaluator(), checked.start(sharding)) if checked else (None, {})
        params = loss.start(sharding)
        state, key = jax.device_put(jax.jit(partial(_begin, optimizer))(params, np.uint32(settings.seed)), sharding)
        at = _Position(0, params, state, key, _Best(params))
        if checkpoint and (saved := checkpoint.load(_arrays(at))):
            (params, state, key, best), (losses, pairs, *so_far) = jax.device_put(saved[0], sharding), saved[1]
            at, checks = _Position(len(losses), params, state, key, _Best(best, *so_far)), dict(pairs)

        def validated(at: _Position) -> _Best:
            if not validation or (at.step % schedule.validation_interval and at.step < schedule.steps):
                return at.best
            checks[at.step] = value = float(validation(others | at.params))
            improved = _Best(at.params, at.step, value)
            return improved if value < at.best.loss else at.best._replace(checks_since=at.best.checks_since + 1)

        def save() -> None:
            if checkpoint and at.step:
                checkpoint.save(_arrays(at), [losses[: at.step], list(checks.items()), *at.best[1:]])

        if isinstance(functions, Batches):
            functions.skip(at.step)
        update = jax.jit(partial(_update, optimizer))
        function = coming = next(functions)
        with _saved_if_stopped(save, settings):
            while (best := validated(at)).checks_since < schedule.patience and at.step < schedule.steps:
                function = coming
                params, state, key, value = update(function, at.params, at.state, at.key)
                coming = next(functions)  # while the device works
                losses.append(float(value))
                if not math.isfinite(losses[-1]):
                    raise _not_finite(loss, function, at.params, at.step, losses[-1])
                at = _Position(at.step + 1, params, state, key, best)
                show(at.step, losses[-1], best)
                settings.check_time()
                if checkpoint and checkpoint.is_due:
                    save()
        if validation and not math.isfinite(best.loss):
            raise Error("the validation loss is never a finite number", hint="check that it has any examples")
        params = best.params if validation else at.params
        if not all(np.isfinite(values).all() for values in params.values()):
            raise _not_finite(loss, function, params, len(losses), math.nan)
    if checkpoint:
        checkpoint.remove()
    return jax.device_get(params), History(tuple(losses), checks, best.step if validation else len(losses))


def _arrays(at: _Position) -> Any:
    return at.params, at.state, at.key, at.best.params


@contextmanager
def _saved_if_stopped(save: Callable[[], None], settings: Settings) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, Error) as stop:
        if isinstance(stop, KeyboardInterrupt) or settings.seconds_left <= 0:
            save()
        raise


def trained_arrays(loss: Grounded, params: Params, declared: Mapping[str, Param]) -> dict[str, KeyedArray]:
    """The parameters with their keys. A key that the loss never read gets 0, where it would keep its random start."""
    demand = Demand(loss.function.graph, dict(loss.function.parameter_shapes), {}, most=1 - 1e-12)
    arrays = {}
    for name, array in loss.parameters.items():
        values, param = np.array(params[name]), declared[name]
        for axis, column in enumerate(param.axes):
            read = demand.read(name, axis)
            if isinstance(column, str) and param.declaration.start is None and read is not None:
                np.moveaxis(values, axis, 0)[np.setdiff1d(np.arange(values.shape[axis]), read)] = 0
        arrays[name] = replace(array, values=values)
    return arrays


def _losses(loss: Grounded, schedule: Schedule, seed: int) -> tuple[Iterator[Function], NamedSharding | None]:
    """The loss for each step, and where the parameters belong if it runs on several devices."""
    if schedule.batch and (sampled := batches(loss, schedule.batch, seed, mesh := mesh_for(schedule.batch))):
        return sampled, NamedSharding(mesh, COPIED) if mesh else None
    return repeat(loss.whole()), None


def _reads_parameters(function: Function) -> bool:
    needed = {function.target}.union(*(step.reads for step in function.graph.steps))
    return any(name in needed for name, _ in function.parameter_shapes)


def _optimizer(schedule: Schedule) -> Any:
    optimizer = schedule.optimizer
    if isinstance(optimizer, str):
        make = getattr(optax, optimizer, None)
        try:
            optimizer = make(schedule.lr) if make else None
        except (TypeError, ValueError):
            optimizer = None
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        hint = 'give an optax optimizer, such as `optax.adamw(0.01)`, or the name of one, such as "sgd"'
        raise Error(f"{schedule.optimizer!r} is not an optimizer", hint=hint)
    return optax.with_extra_args_support(optimizer)


def _begin(optimizer: Any, params: Params, seed: Array) -> tuple[Any, Array]:
    return optimizer.init(params), jax.random.PRNGKey(seed)


def _update(optimizer: Any, loss: Function, params: Params, state: Any, key: Array) -> tuple[Params, Any, Array, Array]:
    key, drawn = jax.random.split(key)
    objective = partial(loss, key=drawn)
    value, gradient = jax.value_and_grad(objective)(params)
    updates, state = optimizer.update(gradient, state, params, value=value, grad=gradient, value_fn=objective)
    return optax.apply_updates(params, updates), state, key, value


def _not_finite(loss: Grounded, function: Function, params: Params, step: int, value: float) -> Error:
    """Looks for the first place where the numbers went wrong."""
    what = f"training stopped at step {step + 1}: the loss is {'NaN' if math.isnan(value) else 'infinite'}"
    hint = "lower `lr`, or " if step else ""
    hint += "look for a logarithm, a root or a division that meets 0, a negative number or a NaN in the data"
    hint += "; `log_softmax` and `softplus` stay finite where `log(softmax(…))` and `log(sig(…))` do not"
    if broken := [name for name, values in params.items() if not np.isfinite(values).all()]:
        return Error(f"{what}, as the gradient of `{broken[0]}` was at the step before", hint=hint)
    blocks, settled = jax.jit(Function.replay)(function, params)
    function.check(settled)
    names = [name for grounded in loss.function.graph.steps for name in grounded.outputs if name in blocks]
    first = next((name for name in names if not np.isfinite(blocks[name].values).all()), None)
    if first is None:
        listed = blocks[function.target].listed
        return Error(what, hint="`Loss` has no value, since nothing matches" if listed is not None else hint)
    definition = loss.definitions[first]
    return Error(f"{what}, starting in `{definition.owner}`", definition.span, hint)


@contextmanager
def _progress(schedule: Schedule) -> Iterator[Callable[[int, float, _Best], None]]:
    if not schedule.shows_progress:
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (
        "fit",
        BarColumn(),
        MofNCompleteColumn(),
        "{task.description}",
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("", total=schedule.steps)

        def show(step: int, loss: float, best: _Best) -> None:
            validated = f", best validation {best.loss:.5g}" if best.loss < math.inf else ""
            bar.update(task, completed=step, description=f"loss {loss:.5g}{validated}")

        yield show
