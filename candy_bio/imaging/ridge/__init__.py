"""The `ridge` matcher. `template` describes a region, and `matching` scores pairs of templates.

A region becomes a *field* of vein strength and direction (`fields`). A *cell* is one element of a field, and
covers 2 x 2 pixels of the region. Every pair of fields is first compared coarsely at many rotations, scales
and shifts (`search`). A *pose* is one choice of those three. The promising poses are then refined, while the
skin may stretch a little (`stretch`).
"""
