"""Keeping rows that belong together in one group, whether or not the user said which they are."""

from dataclasses import replace
from typing import Any

from steadyforest._checks import notify
from steadyforest._limits import check_memory
from steadyforest._words import listed
from steadyforest.data.examples import Examples
from steadyforest.data.identifiers import kept_columns
from steadyforest.data.linkage.ids import left_out_ids, named_ids
from steadyforest.data.linkage.search import find_groups
from steadyforest.data.matrix import is_sparse
from steadyforest.learners.shared_errors import groups_share_errors


def with_groups(
    examples: Examples, X: Any, given: Any, keep: Any, whole_in_bags: bool = True
) -> Examples:
    """Leave out IDs that repeat and, unless groups were given or refused, look for them.

    `examples` were read from X. `given` is the user's `groups`: labels, None to search, False not
    to, or True to search and keep what is found whole in the bags of any method.
    """
    if given is False:
        return examples
    matrix = examples.matrix
    check_memory(matrix.nnz if is_sparse(matrix) else matrix.size, "This table", "Use fewer rows")
    kept = kept_columns(examples.schema, keep)
    named = {j: codes for j, codes in named_ids(examples) if j not in kept}
    if len(named) + len(examples.schema.empty) >= examples.schema.n_columns:
        named = {}
    ids = dict(left_out_ids(X, examples.schema)) | named
    examples = examples.leaving_out(named) if named else examples
    found = None
    if examples.groups is None:
        found = find_groups(examples, ids, kept, groups_share_errors)
    said = []
    if found:
        examples = examples.leaving_out(found.ids) if found.ids else examples
        whole = whole_in_bags or given is True
        groups, linked = (found.groups, None) if whole else (None, found.groups)
        examples = replace(examples, groups=groups, linked=linked, found_by=found.by)
        said.append(
            f"Some rows belong together: there are {found.groups.max() + 1:,} groups, by "
            f"{found.by}. Each row is judged only by trees that saw none of its group, so scores "
            "hold for new groups."
        )
    if columns := [*named, *(found.ids if found else ())]:
        said.append(f"Left out the ID {listed(map(examples.schema.name, columns))}.")
    if said:
        notify(f"{' '.join(said)} If the rows are independent, use --no-groups (groups=False).")
    return examples
