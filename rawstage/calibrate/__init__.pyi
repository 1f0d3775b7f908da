from .commands import chart as chart
from .commands import lens as lens
from .sensor import dark as dark
from .sensor import flat as flat
from .sensor import noise as noise
from .sensor import sharpness as sharpness
from .training.command import train as train
