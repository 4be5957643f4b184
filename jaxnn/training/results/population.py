"""The result of `fit_many`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from jaxnn import require
from jaxnn.models import Layer, Params
from jaxnn.sparse import is_sparse
from jaxnn.training.loop.state import Outcome
from jaxnn.training.problem import Problem
from jaxnn.training.recipe.status import BY_CODE, Status
from jaxnn.training.results import prediction
from jaxnn.training.results.comparison import Comparison, compared
from jaxnn.training.results.ensemble import Ensemble
from jaxnn.training.results.fit import Fit, user_params
from jaxnn.training.results.records import History, Records, Source, history_of
from jaxnn.training.results.settings import varying
from jaxnn.training.results.summary import Summary, summarise

if TYPE_CHECKING:
    import pandas as pd

PROBLEM, GROUP, ROW, SEED = range(4)
_MEMBERS_AT_ONCE = 4096
_SCORES = ("cost", "validation_cost", "steps", "epochs")
type Score = str | Callable[[Population], ArrayLike] | None


@dataclass(frozen=True, eq=False, repr=False)
class Population:
    """An array of fits. Indexing gives a `Fit`, or a smaller `Population` as NumPy would.

    Its axes are those of model, data, cost and recipe that were given as lists, then the seeds.
    Results such as `cost` and `steps` are arrays of that shape, with a value for each member.

    >>> xor, net = jn.datasets.boolean("xor"), jn.MLP((4,), "tanh", "sigmoid")
    >>> adam = jn.Optimizer(optax.adam, learning_rate=0.1)
    >>> recipe = jn.Recipe(adam, steps=500, stop=jn.MaxError(0.1))
    >>> runs = jn.fit_many(net, xor, recipe=recipe, seeds=range(20))
    >>> runs.cost.shape, runs.predict(xor.x).shape
    ((20,), (20, 4))
    >>> runs.best().predict(xor.x).round().tolist()
    [0.0, 1.0, 1.0, 0.0]
    """

    problems: tuple[Problem, ...]  # At first, one for each combination of the lists.
    groups: tuple[Outcome, ...]  # One for each set of members that shared a program.
    members: np.ndarray  # `(*shape, 4)`: each member's problem, group, row in the group, and seed.
    grid: dict[str, int]  # The lists that were given, and their lengths.
    seconds_per_step: float
    cells: tuple[int, ...]  # Each problem's flat place in the grid.

    @classmethod
    def of(cls, fits: Sequence[Fit]) -> Population:
        """Fits of one model as a population with one axis."""
        members = np.array([(at, at, 0, fit.seed) for at, fit in enumerate(fits)], np.int64)
        groups = tuple(fit.outcome.members(np.newaxis) for fit in fits)
        return cls(tuple(fit.problem for fit in fits), groups, members, {}, 0.0, (0,) * len(fits))

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each list that was given, then the number of seeds."""
        return self.members.shape[:-1]

    @property
    def size(self) -> int:
        """The number of members."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        picked = np.stack([column[index] for column in np.moveaxis(self.members, -1, 0)], axis=-1)
        if picked.ndim > 1:
            return replace(self, members=picked)
        problem, group, row, seed = picked.tolist()
        return Fit(self.problems[problem], seed, self.groups[group].members(row))

    @property
    def seeds(self) -> np.ndarray:
        """Each member's seed."""
        return self.members[..., SEED]

    @cached_property
    def status(self) -> np.ndarray:
        """Each member's `Status`."""
        return np.array(BY_CODE, dtype=object)[self._gather(lambda group: group.status)]

    @cached_property
    def steps(self) -> np.ndarray:
        """How many updates each member made."""
        return self._gather(lambda group: group.steps)

    @property
    def epochs(self) -> np.ndarray:
        """Each member's steps, as passes over the training rows."""
        clocks = np.array([(p.epochs_before, p.origin, p.steps_per_epoch) for p in self.problems])
        before, origin, per_epoch = np.moveaxis(clocks[self.members[..., PROBLEM]], -1, 0)
        return before + (self.steps - origin) / per_epoch

    @cached_property
    def cost(self) -> np.ndarray:
        """Each member's cost on its training rows, penalty included."""
        return self._gather(lambda group: group.cost)

    @cached_property
    def validation_cost(self) -> np.ndarray:
        """Each member's cost on its held-out rows; NaN for a member without validation."""
        return self._gather(lambda group: group.validation_cost)

    @property
    def succeeded(self) -> np.ndarray:
        """Whether each member converged or met its target."""
        return (self.status == Status.converged) | (self.status == Status.target_met)

    @cached_property
    def params(self) -> Params:
        """`Fit.params` of all members, with the population's axes in front."""
        parts = [(at, user_params(problem, params)) for at, problem, params in self._alike()]
        if len({jax.tree.structure(params) for _, params in parts}) > 1:
            raise ValueError("the members' parameters differ in structure; index one model")
        places = [at for at, _ in parts]
        return jax.tree.map(lambda *leaves: self._placed(places, leaves), *(p for _, p in parts))

    @cached_property
    def history(self) -> History:
        """The members' costs, `(*shape, points)`."""
        return history_of(self._sources(), self.shape)

    @cached_property
    def watched(self) -> Records:
        """A `Watched` for each name in `watch`, with values `(*shape, points, ...)`."""
        return Records(self._sources(), self.shape)

    def scores(self, by: Score = None) -> np.ndarray:
        """One number for each member, and NaN for one that diverged.

        Args:
            by: "cost", "validation_cost", "steps" or "epochs"; the name of a watch, for the kept
                parameters; or a function that gives such an array for a population. By default
                the validation cost, or the cost without validation.
        """
        by = by or self.default_score()
        if callable(by):
            values = by(self)
        else:
            require.choice("by", by, (*self.watched.scalars(), *_SCORES))
            values = getattr(self, by) if by in _SCORES else self.watched.kept(by)
        if np.shape(values) != self.shape:
            raise ValueError(f"by must give the shape {self.shape}, got {np.shape(values)}")
        return np.where(self.status == Status.diverged, np.nan, np.asarray(values, float))

    def compare(self, other: Population, by: Score = None, confidence: float = 0.95) -> Comparison:
        """These members' `scores` less those of `other`, paired by seed, as a `Comparison`."""
        require.instance("other", other, Population)
        if by is None and (by := self.default_score()) != other.default_score():
            raise ValueError("only one of the two was validated; say what to compare them by")
        seeds, scores = zip(
            *((own.seeds.ravel(), own.scores(by).ravel()) for own in (self, other)), strict=True
        )
        return compared(by if isinstance(by, str) else "score", seeds, scores, confidence)

    def predict(self, x: ArrayLike, h: ArrayLike | None = None) -> np.ndarray:
        """`Fit.predict` of all members: `(*shape, rows)` or `(*shape, rows, outputs)`."""
        return self._placed(*zip(*self._predictions(x, h), strict=True))

    def summary(self, success: ArrayLike | None = None, confidence: float = 0.95) -> Summary:
        """A `Summary` of the members that have a stop rule to succeed by.

        With `success`, a mask of your own in place of `succeeded`, it is of all members.
        """
        self.require_members()
        has_goal = np.array([bool(problem.recipe.goals) for problem in self.problems])
        judged = has_goal[self.members[..., PROBLEM]] | (success is not None)
        success = self.succeeded if success is None else np.asarray(success)
        if success.shape != self.shape or success.dtype != bool:
            raise ValueError(
                f"success must be a mask of shape {self.shape}, got {success.dtype} {success.shape}"
            )
        seconds = self.seconds_per_step * np.maximum(self.steps, 1).sum(dtype=float)
        return summarise(success[judged], self.epochs[judged], seconds, confidence)

    def best(self) -> Fit:
        """The member of lowest validation cost, or of lowest cost if none was validated."""
        sound = self._sound()
        return sound[np.nan_to_num(getattr(sound, sound.default_score()), nan=np.inf).argmin()]

    def ensemble(self) -> Ensemble:
        """The average of all members that did not diverge, as an `Ensemble`."""
        return Ensemble(self._sound())

    def to_frame(self) -> "pd.DataFrame":
        """One row per member: its place in each list, the settings that vary, and its results.

        A watch that gives one number has a column, for the kept parameters.
        """
        import pandas as pd

        results = {"seed": self.seeds, "status": self.status.astype(str), "steps": self.steps}
        results |= {"epochs": self.epochs, "cost": self.cost}
        if any(problem.recipe.validation is not None for problem in self.problems):
            results["validation_cost"] = self.validation_cost
        places = np.unravel_index(self.cells, tuple(self.grid.values())) if self.grid else ()
        settings: dict[str, Any] = {
            f"{k}_index": at for k, at in zip(self.grid, places, strict=True)
        }
        if len(set(sizes := [problem.n_rows for problem in self.problems])) > 1:
            settings["rows"] = sizes
        parts = [name for name in self.grid if name != "data"]
        settings |= varying(self.problems, parts, [*settings, *results])
        for name in self.watched.scalars() if self.size else ():
            is_free = name not in results and name not in settings
            results[name if is_free else f"watched_{name}"] = self.watched.kept(name)
        frame = pd.DataFrame(settings, range(len(self.problems))).iloc[
            self.members[..., PROBLEM].ravel()
        ]
        return frame.reset_index(drop=True).assign(**{k: v.ravel() for k, v in results.items()})

    def compact(self) -> Population:
        """The same members, without the rest of the population that they were indexed from."""
        members, groups = self.members.copy(), []
        for number in np.unique(self.members[..., GROUP]):
            own = self.members[..., GROUP] == number
            groups.append(self.groups[number].members(self.members[own, ROW]))
            members[own, GROUP], members[own, ROW] = len(groups) - 1, np.arange(own.sum())
        return replace(self, members=members, groups=tuple(groups))

    def __repr__(self) -> str:
        counts = {status: (self.status == status).sum() for status in Status}
        return (
            f"Population(shape={self.shape}{''.join(f', {n} {s}' for s, n in counts.items() if n)})"
        )

    def place_of(self, problem: int) -> tuple[int, ...]:
        """The position of one of `problems` in each list of the grid."""
        return tuple(map(int, np.unravel_index(self.cells[problem], tuple(self.grid.values()))))

    def require_members(self) -> None:
        """Raise `ValueError` if it is empty."""
        if not self.size:
            raise ValueError("the population has no members: the selection is empty")

    def _sound(self) -> Population:
        self.require_members()
        sound = self[self.status != Status.diverged]
        if not sound.size:
            raise ValueError("no member is left: all have diverged; try a lower learning rate")
        return sound

    def default_score(self) -> str:
        """What the members are ranked by."""
        validated = np.array([problem.recipe.validation is not None for problem in self.problems])
        validated = validated[self.members[..., PROBLEM]]
        if validated.any() and not validated.all():
            raise ValueError("only some members were validated, so they cannot be ranked together")
        return "validation_cost" if validated.all() else "cost"

    def _sources(self) -> list[Source]:
        self.require_members()
        members = self.members.reshape(-1, 4)
        return [
            Source(self.problems[problem], self.groups[group], members[at, ROW], at)
            for at in places_alike(members[:, GROUP])
            for problem, group in [members[at[0], [PROBLEM, GROUP]]]
        ]

    def _gather(self, read: Callable[[Outcome], np.ndarray]) -> np.ndarray:
        values = [read(group) for group in self.groups]
        starts = np.cumsum([0, *map(len, values)])
        return np.concatenate(values)[starts[self.members[..., GROUP]] + self.members[..., ROW]]

    def _alike(self) -> Iterator[tuple[np.ndarray, Problem, Params]]:
        """Sets of members that one call can serve: their flat places, a problem, their weights."""
        self.require_members()
        first: dict[Any, int] = {}
        kinds = [
            first.setdefault(
                (id(problem.scaling), problem.columns, problem.flat, problem.row_shape), number
            )
            for number, problem in enumerate(self.problems)
        ]
        members = self.members.reshape(-1, 4)
        key = np.array(kinds)[members[:, PROBLEM]] * len(self.groups) + members[:, GROUP]
        for alike in places_alike(key):
            problem, group = members[alike[0], [PROBLEM, GROUP]]
            leaves, structure = jax.tree.flatten(self.groups[group].params)
            for start in range(0, len(alike), _MEMBERS_AT_ONCE):
                at = alike[start : start + _MEMBERS_AT_ONCE]
                own = [leaf[members[at, ROW]] for leaf in leaves]
                yield at, self.problems[problem], jax.tree.unflatten(structure, own)

    def _predictions(
        self, x: ArrayLike, h: ArrayLike | None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for at, problem, params in self._alike():
            if is_sparse(x) and problem.predicts_on_host:
                layers = (Layer(*own) for own in zip(*params, strict=True))
                outputs = np.stack(
                    [prediction.predict_regression(problem, own, x, h) for own in layers]
                )
            else:
                outputs = prediction.predict(
                    problem, params, *prediction.as_inputs(problem, x, h), len(at)
                )
            yield at, prediction.like_targets(problem, outputs)

    def _placed(self, places: Sequence[np.ndarray], parts: Sequence[np.ndarray]) -> np.ndarray:
        if len(shapes := {part.shape[1:] for part in parts}) > 1:
            raise ValueError(
                f"the members differ in shape, {sorted(shapes)}; index one model or data set"
            )
        whole = np.empty(
            (self.size, *parts[0].shape[1:]), np.result_type(*{p.dtype for p in parts})
        )
        for at, part in zip(places, parts, strict=True):
            whole[at] = part
        return whole.reshape(*self.shape, *whole.shape[1:])


def places_alike(keys: np.ndarray) -> list[np.ndarray]:
    """For each value among `keys`, the places that have it, in order."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
