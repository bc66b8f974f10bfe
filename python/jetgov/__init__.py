"""Reports a training or an inference loop to jetgov, the GPU frequency governor for NVIDIA Jetson.

Scripts under `jetgov run` need none of this. In a notebook, give `JetgovCallback()` to a
Hugging Face Trainer, or put a plain loop inside `with training():`. A server reports its
requests with `request`.
"""

# The hook imports this file into every Python, so it loads nothing, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from ._serve import request
    from ._trainer import JetgovCallback
    from ._training import training

__all__ = ["JetgovCallback", "request", "training"]


def __getattr__(name: str) -> object:
    if name == "JetgovCallback":
        from ._trainer import JetgovCallback

        return JetgovCallback
    if name == "request":
        from ._serve import request

        return request
    if name == "training":
        from ._training import training

        return training
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
