"""A pointer to a named tuple, for compiled code.

numba passes a tuple by value, with seven numbers for each array in it, and copies it whole to read one field. For the
search's tuples that would be most of the code, and of the time that it takes to compile.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"reference({target})")

    def field(self, name: str) -> Any:
        """Its type. A tuple inside is pointed at too."""
        member = self.target[self.target.fields.index(name)]
        return _Reference(member) if isinstance(member, types.BaseNamedTuple) else member


@register_model(_Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager.lookup(kind.target).get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        return kind.field(name)


@lower_getattr_generic(_Reference)
def _read_field(context: Any, builder: Any, kind: _Reference, pointer: Any, name: str) -> Any:
    address = cgutils.gep_inbounds(builder, pointer, 0, kind.target.fields.index(name))
    return address if isinstance(kind.field(name), _Reference) else builder.load(address)


def _by_reference(typing_context: Any, value: Any) -> Any:
    """It is valid until the calling function returns. None stays None."""
    if isinstance(value, types.NoneType):
        return value(value), lambda context, builder, signature, given: given[0]
    return _Reference(value)(value), lambda context, builder, _, given: cgutils.alloca_once_value(builder, given[0])


by_reference: Any = intrinsic(_by_reference)
