"""The nodes of FX graphs."""

from rushlight._placeholders._refusal import Refused


class Node(Refused, feature="FX graphs"): ...


class Target(Refused, feature="FX graphs"): ...
