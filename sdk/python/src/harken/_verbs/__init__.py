"""The methods of the async client, a subject to a module."""

from .._api import Api


class Verbs:
    _api: Api
