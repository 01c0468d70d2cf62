"""The protocol's earlier name. It gives the same objects as `xebench`."""

from dexbench import models as models
from xebench import *  # noqa: F403
from xebench import __version__ as __version__
