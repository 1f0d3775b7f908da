"""Measurements and training that fill a camera's profile.

Each function takes files or folders and a profile, which is a file or an installed profile's
name. It creates the profile or changes its own part of it, and returns the figures. `report` names
a folder for plots, masters and JSON, and `progress` is called with the frames done and their total.
`pattern`, `black`, `white` and the other options that describe the input are as for `convert`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
