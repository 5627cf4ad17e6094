"""What every method has in common: reading rows, finding their groups, and binning them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Self

from steadyforest._utils.checks import MAX_TREES, check_memory, notify, one_of, whole
from steadyforest._utils.text import listed
from steadyforest.data.binning import bin_table
from steadyforest.data.dataset import Dataset, read_dataset
from steadyforest.data.identifiers import kept_columns
from steadyforest.data.linkage.ids import left_out_ids, named_ids
from steadyforest.data.linkage.search import find_groups
from steadyforest.data.matrix import is_sparse
from steadyforest.data.task import Task
from steadyforest.kernels.arrays import Floats
from steadyforest.kernels.binning import BinnedTable
from steadyforest.model.fitted import FittedForest
from steadyforest.model.forest import Model
from steadyforest.tasks.amounts import with_loss_of
from steadyforest.training.canonical import Canonical
from steadyforest.training.features import with_features
from steadyforest.training.grower import Grower
from steadyforest.training.settings import Settings, make_grower
from steadyforest.training.shared_errors import groups_share_errors
from steadyforest.training.stopping import StoppingRule, grow_to


def with_groups(
    dataset: Dataset, X: Any, given: Any, keep: Any, whole_in_bags: bool = True
) -> Dataset:
    """Leave out IDs that repeat and, unless groups were given or refused, look for them.

    `dataset` were read from X. `given` is the user's `groups`: labels, None to search, False not
    to, or True to search and keep what is found whole in the bags of any method.
    """
    if given is False:
        return dataset
    matrix = dataset.matrix
    check_memory(matrix.nnz if is_sparse(matrix) else matrix.size, "This table", "Use fewer rows")
    kept = kept_columns(dataset.schema, keep)
    named = {j: codes for j, codes in named_ids(dataset) if j not in kept}
    if len(named) + len(dataset.schema.empty) >= dataset.schema.n_columns:
        named = {}
    ids = dict(left_out_ids(X, dataset.schema)) | named
    dataset = dataset.leaving_out(named) if named else dataset
    found = None
    if dataset.groups is None:
        found = find_groups(dataset, ids, kept, groups_share_errors)
    said = []
    if found:
        dataset = dataset.leaving_out(found.ids) if found.ids else dataset
        whole = whole_in_bags or given is True
        groups, linked = (found.groups, None) if whole else (None, found.groups)
        dataset = replace(dataset, groups=groups, linked=linked, found_by=found.by)
        said.append(
            f"Some rows belong together: there are {found.groups.max() + 1:,} groups, by "
            f"{found.by}. Each row is judged only by trees that saw none of its group, so scores "
            "hold for new groups."
        )
    if columns := [*named, *(found.ids if found else ())]:
        said.append(f"Left out the ID {listed(map(dataset.schema.name, columns))}.")
    if said:
        notify(f"{' '.join(said)} If the rows are independent, use --no-groups (groups=False).")
    return dataset


class BinnedDataset(NamedTuple):
    """Rows that are sorted and binned, which is the same work for every seed."""

    dataset: Dataset  # in the order of `table`
    table: BinnedTable
    canonical: Canonical | None  # None if that is the order in which they were given
    choices: dict[Any, Any]  # what methods chose from these rows, for their fits with other seeds


@dataclass(frozen=True)
class Method(ABC):
    """A way of growing a forest, with its parameters.

    `fit` checks those that depend on the data.
    """

    settings: Settings
    size: int | StoppingRule
    verbose: bool = False

    takes_partitions: ClassVar[bool] = False
    # Breiman's forests draw rows one by one, unless the user gives groups.
    bags_found_groups: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def of(cls, parameters: Mapping[str, Any]) -> Self:
        """Read an estimator's parameters."""

    @abstractmethod
    def fit(
        self, binned: BinnedDataset, seed: int, n_threads: int = 1, start: Model | None = None
    ) -> FittedForest:
        """Grow a forest, or add to the trees of `start`."""

    def read(
        self,
        X: Any,
        y: Any,
        weights: Any,
        groups: Any,
        task_type: type[Task],
        start: Model | None = None,
        exposure: Any = None,
    ) -> Dataset:
        """Check and convert training rows, find their groups, and add derived columns.

        A model to `start` from keeps its loss, and its schema with the derived columns.
        """
        settings, schema = self.settings, start.schema if start else None
        derives = bool(one_of("derived_features", settings.derived_features, (True, False)))
        categorical, keep = settings.categorical_features, settings.keep_features
        how = {"schema": schema, "categorical": categorical, "keep": keep, "reads_text": derives}
        dataset = read_dataset(X, y, weights, groups, task_type=task_type, exposure=exposure, **how)
        target = with_loss_of(start.target, dataset.target) if start else self.task_for(dataset)
        dataset = replace(dataset, target=target)
        dataset.check_for(target, y)
        dataset = with_groups(dataset, X, groups, bool(schema) or keep, self.bags_found_groups)
        return dataset if schema else self.derive(dataset)

    def task_for(self, dataset: Dataset) -> Task:
        """Return the rows' task, with the loss that this method gives it."""
        return dataset.target

    def derive(self, dataset: Dataset) -> Dataset:
        """Choose and add the derived columns, if this method has them."""
        settings = self.settings
        return (
            with_features(dataset, settings.monotonic_cst) if settings.derived_features else dataset
        )

    @staticmethod
    def sort(dataset: Dataset, n_threads: int, /) -> Canonical | None:
        """Return the rows in the order that the method needs, if it needs one."""
        return None

    def prepare(self, dataset: Dataset, n_threads: int = 1) -> BinnedDataset:
        """Sort and bin the rows."""
        target = dataset.target.as_asked(self.settings.threshold, self.settings.pos_label)
        if self.settings.monotonic_cst is not None:
            target.require_positive("A monotonic constraint")
        dataset = dataset if target is dataset.target else replace(dataset, target=target)
        canonical = self.sort(dataset, n_threads)
        dataset = canonical.dataset if canonical else dataset
        table = bin_table(dataset.matrix, dataset.schema.flat, self.settings.max_bins, n_threads)
        return BinnedDataset(dataset, table, canonical, {})

    @property
    def preparation(self) -> Any:
        """A key that is equal for methods that can share one `BinnedDataset`."""
        settings = self.settings
        return self.sort, repr((settings.max_bins, settings.threshold, settings.pos_label))

    def with_intervals(self) -> Self:
        """Return this method set to fit prediction intervals too, if it has any."""
        return self

    def as_chosen_for(self, model: Model) -> Self:
        """Return this method with its automatic choices fixed at those of the model."""
        return self

    def to_extend(self, model: Model) -> Self:
        """Return the method whose members can be mixed with those of the model."""
        return self

    def grower(self, dataset: Dataset, mixture: Any, strength: float) -> Grower:
        """Return the grower for these rows, with a mixture and strength chosen elsewhere."""
        return make_grower(dataset, self.settings)

    def grown(
        self,
        grow: Callable[[int, int], Model],
        dataset: Dataset,
        row_weights: Floats,
        n_threads: int,
        start: Model | None = None,
    ) -> tuple[Model, bool | None]:
        """Call `grow(first, stop)` until there are enough members.

        Also tell whether it converged.
        """
        return grow_to(self.size, grow, dataset, n_threads, start)

    @property
    def grown_with(self) -> dict[str, Any]:
        return {name: getattr(self.settings, name) for name in ("criterion", "max_features")}


def count_of_trees(parameters: Mapping[str, Any]) -> int:
    return whole("n_estimators", parameters["n_estimators"], 1, MAX_TREES)


def size_of(parameters: Mapping[str, Any], **rules: StoppingRule) -> int | StoppingRule:
    """Read `n_estimators` as a number of trees, or as the name of one of these stopping rules."""
    size = parameters["n_estimators"]
    if isinstance(size, str):
        return rules[one_of("n_estimators, unless a number,", size, rules)]
    return count_of_trees(parameters)
