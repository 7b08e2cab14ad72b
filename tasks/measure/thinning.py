"""The former home of `thin`."""

from .skeleton import thin as thin
