"""`steadyforest export`: a saved model as ONNX."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from steadyforest.cli.options import ModelFile, flag
from steadyforest.cli.printing import notice


def export(
    model: ModelFile,
    out: Annotated[
        Path | None, flag("The ONNX file. By default the model's name, with .onnx.", "FILE")
    ] = None,
) -> None:
    """Convert a saved model to ONNX."""
    from steadyforest import load, to_onnx
    from steadyforest._atomic import replacing
    from steadyforest.cli.outputs import check_writable, keeping_a_copy

    is_named, out = out is not None, out or model.with_suffix(".onnx")
    check_writable([out], [model])
    converted = to_onnx(load(model))
    with nullcontext() if is_named else keeping_a_copy(out), replacing(out) as file:
        file.write(converted.SerializeToString())
    inputs, outputs = converted.graph.input, converted.graph.output
    takes = "one matrix, X" if len(inputs[0].type.tensor_type.shape.dim) == 2 else "columns by name"
    notice(f"Wrote {out}. It takes {takes}, and gives {', '.join(it.name for it in outputs)}.")
