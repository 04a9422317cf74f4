"""Who is simulated."""

from dataclasses import dataclass

AGE_GROUPS = ("18-30", "31-50", "51+")


@dataclass(frozen=True)
class Person:
    """A simulated person. Every trait is drawn from these three values, and no two cohorts share a person."""

    number: int
    seed: int
    cohort: str

    @property
    def name(self) -> str:
        return f"{self.number:03d}"

    @property
    def gender(self) -> str:
        """The first 120 are 62 men and 58 women, as in the Candy paper."""
        return "male" if self.number % 2 or self.number % 60 == 0 else "female"

    @property
    def age_group(self) -> str:
        return AGE_GROUPS[(self.number - 1) // 2 % len(AGE_GROUPS)]
