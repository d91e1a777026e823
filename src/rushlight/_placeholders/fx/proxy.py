"""What stands for a tensor while an FX graph is traced."""

from rushlight._placeholders._refusal import Refused


class Proxy(Refused, feature="FX graphs"): ...
