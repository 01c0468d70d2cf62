"""The same objects as `xebench.models`."""

from xebench.models import *  # noqa: F403
