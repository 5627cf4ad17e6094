"""Where the training rows lie, as a few centres, and how far a row is from the nearest."""

from dataclasses import dataclass, replace

import numpy as np

from steadyforest.kernels.arrays import Floats, Ints

MOST_COLUMNS = 50
_IN_A_CENTRE, _MOST_HALVINGS = 8, 6  # A centre is a mean, so that no training row is stored.
_FEWEST_ROWS, _MOST_HELD_OUT = 40, 512
_INSIDE = 0.975
_LEAST_SD_OF_GAPS = 0.25  # A gap in a column that had none is then four SDs out.


@dataclass(frozen=True, eq=False)
class Support:
    """Rows are compared in terms: a column's value, a flag for one of its levels, or for a gap."""

    places: Ints  # (n_terms,) of each term's column, among those of the profile
    levels: Floats  # (n_terms,) the level that is flagged; -1 for a gap, and NaN for the value
    means: Floats  # (n_terms,)
    factors: Floats  # (n_terms,) the root of the column's importance, over the term's SD
    centres: Floats  # (n_centres, n_terms)
    limit: float  # the distance that 97.5% of other training rows stay within

    @classmethod
    def of(
        cls, cells: Floats, importances: Floats, levels_of: dict[int, Floats]
    ) -> "Support | None":
        """Summarise (n_columns, n_rows) cells of distinct rows. None if they are too few."""
        n_rows, terms = cells.shape[1], []
        if n_rows < _FEWEST_ROWS:
            return None
        for place in range(len(cells)):
            own = levels_of[place][~np.isnan(levels_of[place])] if place in levels_of else [np.nan]
            terms += [(place, level) for level in (*own, -1)]
        places = np.array([it[0] for it in terms], np.int64)
        levels = np.array([it[1] for it in terms], float)
        values = _terms(cells, places, levels)
        unit = np.fmax.reduce(np.abs(values), 0, initial=1e-300)
        n_known = np.maximum((~np.isnan(values)).sum(axis=0), 1)
        means = np.nansum(values / unit, axis=0) / n_known
        sds = np.sqrt(np.nansum(np.square(values / unit - means), axis=0) / n_known) * unit
        sds = np.select([levels >= 0, levels < 0], [1, np.maximum(sds, _LEAST_SD_OF_GAPS)], sds)
        shares = (importances + 1e-12) / (importances + 1e-12).sum()
        factors = np.sqrt(shares[places]) / np.where(sds > 1e-12 * unit, sds, np.inf)
        found = cls(places, levels, means * unit, factors, np.empty(0), 0.0)
        n_halvings = min(int(np.log2(n_rows / 2 / _IN_A_CENTRE)), _MOST_HALVINGS)
        used, others = np.split(
            np.random.RandomState(0).permutation(n_rows), [_IN_A_CENTRE << n_halvings]
        )
        found = replace(found, centres=_centres(found.embedded(cells[:, used]), n_halvings))
        distances = np.sort(found.distances(cells[:, others[:_MOST_HELD_OUT]])[0])
        rank = min(int(np.ceil(_INSIDE * (len(distances) + 1))), len(distances))
        return replace(found, limit=float(distances[rank - 1] * (1 + 1e-6) + 1e-6))

    def embedded(self, cells: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            terms = (
                _terms(cells, self.places, self.levels) * self.factors - self.means * self.factors
            )
        return np.nan_to_num(terms).clip(-1e100, 1e100)

    def distances(self, cells: Floats) -> tuple[Floats, Ints]:
        """Return each row's distance, and the place of the column that adds most to it."""
        rows, centres = self.embedded(cells), self.centres
        # NumPy's own sums, since those of BLAS may depend on its threads.
        closeness = 2 * np.einsum("rt,ct->rc", rows, centres) - np.square(centres).sum(axis=1)
        squares = np.square(rows - centres[closeness.argmax(axis=1)])
        return np.sqrt(squares.sum(axis=1)), self.places[squares.argmax(axis=1)]


def _terms(cells: Floats, places: Ints, levels: Floats) -> Floats:
    """Return (n_rows, n_terms). An unknown level counts as a gap."""
    values = cells[places].T
    return np.select([levels >= 0, levels < 0], [values == levels, np.isnan(values)], values)


def _centres(rows: Floats, n_halvings: int) -> Floats:
    """Halve the rows along their widest term, again and again, and return each part's mean."""
    parts = rows[None]
    for _ in range(n_halvings):
        widest = parts.var(axis=1).argmax(axis=1)
        order = parts[np.arange(len(parts)), :, widest].argsort(axis=1, kind="stable")
        parts = parts[np.arange(len(parts))[:, None], order].reshape(
            2 * len(parts), -1, rows.shape[1]
        )
    return parts.mean(axis=1).astype(np.float32).astype(np.float64)
