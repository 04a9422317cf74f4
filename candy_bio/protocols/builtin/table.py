"""The table of built-in protocols."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from candy_bio.database.dataset import Data, Dataset, as_dataset, open_dataset
from candy_bio.database.public.papers import Candy, Dorsal
from candy_bio.protocols.builtin import candy, dorsal, public
from candy_bio.protocols.model import PadProtocol, VerificationProtocol
from candy_bio.protocols.trials import Impostors
from candy_bio.protocols.unseen import without_species

AnyProtocol = VerificationProtocol | PadProtocol
_CHANNEL = "{}: {hand} hand, {camera} camera, {wavelength} nm"


@dataclass
class Request:
    """The options of one call, and the datasets that its protocols share."""

    data: Data | None = None
    subjects: int | None = None
    seed: int = 0
    impostors: Impostors = candy.PAPER_IMPOSTORS
    _public: dict[str, Dataset] = field(default_factory=dict)

    @cached_property
    def part1(self) -> Dataset:
        return Candy(self.data, part=1, subjects=self.subjects, seed=self.seed)

    @cached_property
    def part2(self) -> Dataset:
        return Candy(self.data, part=2, subjects=self.subjects, seed=self.seed)

    @cached_property
    def candy_pad(self) -> PadProtocol:
        return candy.pad(self.part2, self.seed)

    @cached_property
    def dorsal(self) -> Dataset:
        return Dorsal(self.data, subjects=self.subjects, seed=self.seed)

    def public(self, protocol: str) -> Dataset:
        name = protocol.partition("/")[0]
        if name not in self._public:
            found = open_dataset(name=name) if self.data is None else as_dataset(self.data, name)
            self._public[name] = found if self.subjects is None else found.first_people(self.subjects)
        return self._public[name]


@dataclass(frozen=True)
class BuiltIn:
    pad: bool
    about: str
    make: Callable[[Request, str], AnyProtocol]


def _p(request: Request, name: str) -> AnyProtocol:
    return candy.verification(request.part1, name, request.impostors, request.seed)


def _a_to_b(request: Request, name: str) -> AnyProtocol:
    known = request.candy_pad
    return without_species(known, name, [species for species, level in known.levels.items() if level == "B"])


def _dorsal_pad(request: Request, name: str) -> AnyProtocol:
    return dorsal.pad(request.dorsal, name)


def _public(request: Request, name: str) -> AnyProtocol:
    return (public.pad if public.PLANS[name].pad else public.verification)(request.public(name), name)


BUILT_IN = {
    **{
        name: BuiltIn(False, _CHANNEL.format(candy.LONG_NAMES[name], **channel), _p)
        for name, channel in candy.CHANNELS.items()
    },
    "candy/vulnerability": BuiltIn(
        False, "P5's channel with the 14 species as probes", lambda r, _: candy.vulnerability(r.part2, r.seed)
    ),
    "dorsal/vulnerability": BuiltIn(
        False,
        "the dorsal paper's study, with both artefacts as probes",
        lambda r, _: dorsal.vulnerability(r.dorsal),
    ),
    "candy": BuiltIn(True, "the Candy paper's Train and Test, all species", lambda r, _: r.candy_pad),
    "candy/a-to-b": BuiltIn(True, "trains on level A and judges level B", _a_to_b),
    **{
        name: BuiltIn(True, f"trains on {a} and judges {b}", _dorsal_pad)
        for name, (a, b) in dorsal.DEVICES.items()
    },
    dorsal.BOTH: BuiltIn(True, "trains on and judges both artefacts", _dorsal_pad),
    **{name: BuiltIn(plan.pad, plan.about, _public) for name, plan in public.PLANS.items()},
}
FAMILIES = {
    "all": list(candy.CHANNELS),
    "dorsal": list(dorsal.DEVICES),
    "dorsal/same-device": list(dorsal.DEVICES)[:2],
    "dorsal/cross-device": list(dorsal.DEVICES)[2:],
}
