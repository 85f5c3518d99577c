"""Each module here is one flood: a docstring that says what it is, and `async def flood(scene: Scene) -> None`."""

import pkgutil

NAMES = [module.name for module in pkgutil.iter_modules(__path__)]
