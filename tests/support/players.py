"""Optimizers of a user's own, named as `players:Class`."""

from types import SimpleNamespace
from typing import ClassVar

AIMED = {"ech_center": 0.455, "ech_width": 0.05, "ech_power": 2.1}


class Spy:
    """Takes the first offer, or aims well, and remembers all that it was shown."""

    made: ClassVar[list] = []

    def __init__(self, scenario, seed):
        self.scenario, self.requests, self.told = scenario, [], []
        self.made.append(self)

    def ask(self, request):
        self.requests.append(request)
        return request.offers[0] if request.offers else {**request.context, **AIMED}

    def tell(self, observation):
        self.told.append(observation)

    def forecast(self, settings, shot, day):
        return SimpleNamespace(p_stable=0.75)


class Last(Spy):
    def ask(self, request):
        super().ask(request)
        return request.offers[-1] if request.offers else {**AIMED, "ech_power": 0.0}


class Unruly(Spy):
    def ask(self, request):
        return {**request.context, **AIMED, "ech_power": 9.0}


def knows_the_coil(settings, times):
    return 0.95 - 1.2 * abs(settings["coil"].clip(0, 1) - 0.7)


def likes_power(settings, times):
    return 0.1 + 0.2 * settings["ech_power"].clip(0, 4)
