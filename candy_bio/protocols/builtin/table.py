"""`BUILT_IN` has every built-in protocol by name, and `FAMILIES` has the names that stand for several."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cached_property

from candy_bio.database.dataset import Data, Dataset, as_dataset, open_dataset
from candy_bio.database.public.papers import Candy, Dorsal
from candy_bio.protocols.builtin import candy, dorsal, public
from candy_bio.protocols.model import AnyProtocol, PadProtocol
from candy_bio.protocols.trials import Impostors
from candy_bio.protocols.unseen import without_species

_CHANNEL = "{}: {hand} hand, {camera} camera, {wavelength} nm"


@dataclass
class Sources:
    """The data and the options that protocols are opened with. Each dataset is opened once for them all."""

    data: Data | None = None
    subjects: int | None = None
    seed: int = 0
    impostors: Impostors = candy.PAPER_IMPOSTORS
    must_apply: Collection[str] = ()
    """Which of "seed" and "impostors" the user typed. A protocol with no use for one says so."""
    _public: dict[str, Dataset] = field(default_factory=dict)

    @cached_property
    def part1(self) -> Dataset:
        """Candy's bona fide captures."""
        return Candy(self.data, part=1, subjects=self.subjects, seed=self.seed)

    @cached_property
    def part2(self) -> Dataset:
        """Candy's captures for attack detection."""
        return Candy(self.data, part=2, subjects=self.subjects, seed=self.seed)

    @cached_property
    def candy_pad(self) -> PadProtocol:
        """The Candy paper's attack detection protocol."""
        return candy.pad(self.part2, self.seed)

    @cached_property
    def dorsal(self) -> Dataset:
        """The dorsal-hand paper's images."""
        return Dorsal(self.data, subjects=self.subjects, seed=self.seed)

    def public(self, protocol: str) -> Dataset:
        """Return the public dataset of a protocol such as "utfvp/nom"."""
        name = protocol.partition("/")[0]
        if name not in self._public:
            found = open_dataset(name=name) if self.data is None else as_dataset(self.data, name)
            self._public[name] = found if self.subjects is None else found.first_people(self.subjects)
        return self._public[name]


@dataclass(frozen=True)
class BuiltIn:
    """A built-in protocol, before its data is opened."""

    pad: bool
    """Whether it is for attack detection, and not for verification."""
    about: str
    """Its line in `protocols list`."""
    make: Callable[[Sources, str], AnyProtocol]
    """Makes it, given the sources and its name."""


# The functions that a `BuiltIn` can have as its `make`. Each takes its dataset from the sources.


def _candy_channel(sources: Sources, name: str) -> AnyProtocol:
    return candy.verification(sources.part1, name, sources.impostors, sources.seed)


def _candy_study(sources: Sources, name: str) -> AnyProtocol:
    return candy.vulnerability(sources.part2, sources.seed)


def _candy_pad(sources: Sources, name: str) -> AnyProtocol:
    return sources.candy_pad


def _candy_a_to_b(sources: Sources, name: str) -> AnyProtocol:
    level_b = [species for species, level in sources.candy_pad.levels.items() if level == "B"]
    return without_species(sources.candy_pad, name, level_b)


def _dorsal_pad(sources: Sources, name: str) -> AnyProtocol:
    return dorsal.pad(sources.dorsal, name)


def _dorsal_study(sources: Sources, name: str) -> AnyProtocol:
    return dorsal.vulnerability(sources.dorsal, name)


def _public(sources: Sources, name: str) -> AnyProtocol:
    make = public.pad if public.PLANS[name].pad else public.verification
    return make(sources.public(name), name)


BUILT_IN = {
    **{
        name: BuiltIn(False, _CHANNEL.format(candy.LONG_NAMES[name], **channel), _candy_channel)
        for name, channel in candy.CHANNELS.items()
    },
    "candy/vulnerability": BuiltIn(False, "P5's channel with the 14 species as probes", _candy_study),
    "dorsal/vulnerability": BuiltIn(False, "both artefacts as probes, with dev and eval", _dorsal_study),
    dorsal.EVERYONE: BuiltIn(False, "the dorsal paper's study of the matcher alone", _dorsal_study),
    dorsal.SECOND_HALF: BuiltIn(
        False, "the dorsal paper's study of the matcher behind the detector", _dorsal_study
    ),
    "candy": BuiltIn(True, "the Candy paper's Train and Test, all species", _candy_pad),
    "candy/a-to-b": BuiltIn(True, "trains on level A and tests on level B", _candy_a_to_b),
    **{
        name: BuiltIn(True, f"trains on {in_train} and tests on {in_eval}", _dorsal_pad)
        for name, (in_train, in_eval) in dorsal.DEVICES.items()
    },
    dorsal.BOTH: BuiltIn(True, "trains and tests on both artefacts", _dorsal_pad),
    **{name: BuiltIn(plan.pad, plan.about, _public) for name, plan in public.PLANS.items()},
}
FAMILIES = {
    "all": list(candy.CHANNELS),
    "dorsal": list(dorsal.DEVICES),
    "dorsal/same-device": list(dorsal.DEVICES)[:2],
    "dorsal/cross-device": list(dorsal.DEVICES)[2:],
}
