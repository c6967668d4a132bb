"""Writing a traced model in each format, with no trace of this machine, and running it again."""

import io
from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

# A model takes a batch for each of its inputs.
Batches = tuple[Tensor, ...]
Runner = Callable[..., Tensor | Sequence[Tensor]]
OUTPUTS = ["probabilities", "likeness"]


def input_names(count: int) -> list[str]:
    return ["images"] if count == 1 else [f"images_{number}" for number in range(count)]


def traced(module: nn.Module, example: Batches) -> ExportedProgram:
    """Trace the module. This raises if what the module does depends on the batch's size."""
    any_batch = tuple({0: torch.export.Dim.DYNAMIC} for _ in example)
    return torch.export.export(module, example, dynamic_shapes=(any_batch,))


def write_pt2(module: nn.Module, example: Batches, path: Path) -> Runner:
    program = traced(module, example)
    _forget_origins(program)
    _accept_any_device(program)
    content = io.BytesIO()  # Given a path, torch names the archive's folder after it.
    torch.export.save(program, content)
    path.write_bytes(content.getbuffer())
    return torch.export.load(content).module()


def _forget_origins(program: ExportedProgram) -> None:
    """Remove each node's stack trace, which holds the paths of files on this machine."""
    for graph_module in program.graph_module.modules():
        for node in graph_module.graph.nodes:
            node.meta = {
                key: node.meta[key] for key in node.meta.keys() & {"val", "unbacked_bindings"}
            }


def _accept_any_device(program: ExportedProgram) -> None:
    """Remove torch's checks, before each cast, that a tensor is on the device of the tracing."""
    check = torch.ops.aten._assert_tensor_metadata.default
    for graph_module in program.graph_module.modules():
        for node in graph_module.graph.find_nodes(op="call_function", target=check):
            graph_module.graph.erase_node(node)
        graph_module.recompile()


def write_onnx(module: nn.Module, example: Batches, path: Path) -> Runner:
    """Weights of over 1.5 GB go into FILE.data, beside the file."""
    import onnxruntime
    from onnxscript.ir.passes import common
    from onnxscript.optimizer import fold_constants

    names = input_names(len(example))
    program = torch.onnx.export(
        module,
        example,
        input_names=names,
        output_names=OUTPUTS,
        dynamic_shapes=(tuple({0: "n"} for _ in example),),
        optimize=False,  # The optimiser breaks FAGT's graph, and runtimes have their own.
        verbose=False,
    )
    assert program
    # Without constant folding, onnxruntime warns as it loads the file.
    fold_constants(program.model, onnx_shape_inference=True)
    common.RemoveUnusedNodesPass()(program.model)  # This drops weights that only training reads.
    common.ClearMetadataAndDocStringPass()(program.model)
    program.save(path)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, torch.get_num_threads()
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def run(*batches: Tensor) -> list[Tensor]:
        given = {name: batch.numpy() for name, batch in zip(names, batches, strict=True)}
        return [torch.from_numpy(output) for output in session.run(None, given)]

    return run


WRITERS = {".onnx": write_onnx, ".pt2": write_pt2}
