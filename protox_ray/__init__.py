"""Explain trained reinforcement-learning agents with oblique decision trees and prototypes.

`__init__.pyi` lists the whole Python API. Each name is imported when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
