"""Seeded, person-disjoint protocols for any data."""
