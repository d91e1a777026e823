"""Modules made from FX graphs."""

from rushlight._placeholders._refusal import Refused, refused

_USER_PRESERVED_ATTRIBUTES_KEY = "_user_preserved_attributes"
_copy_attr = refused("FX graphs")


class GraphModule(Refused, feature="FX graphs"): ...


class _CodeOnlyModule(Refused, feature="FX graphs"): ...
