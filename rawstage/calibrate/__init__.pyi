from .commands import chart as chart
from .commands import dark as dark
from .commands import flat as flat
from .commands import noise as noise
from .commands import sharpness as sharpness
from .training.command import train as train
