from .exporting import export as export
from .library import install as install
from .overview import list as list
from .overview import show as show
