"""`steadyforest drift`: how a table's columns differ from a model's training rows."""

from steadyforest.cli.options import Json, ModelFile, Reading, TableFile


def drift(model: ModelFile, file: TableFile, reading: Reading, as_json: Json = False) -> None:
    """Show which columns have shifted, gone blank or taken unknown levels since training."""
    import steadyforest
    from steadyforest.cli.drift_text import drift_facts, print_drift
    from steadyforest.cli.inputs import model_columns, read_for_model, require_rows
    from steadyforest.cli.loading import load_to_predict
    from steadyforest.cli.printing import print_json, print_lines
    from steadyforest.evaluation.access import fitted_forest

    fitted = fitted_forest(load_to_predict(model, 1))
    rows = require_rows(read_for_model(file, fitted.schema, reading, unseen="kept"), file)
    X = model_columns(rows, fitted.schema)
    table = steadyforest.drift(fitted, X)
    if as_json:
        print_json({"file": file.name, "rows": len(X), "drift": drift_facts(table)})
        return
    print_lines({"Read": f"{file.name}: {len(X):,} rows"})
    print_drift(table, None)
