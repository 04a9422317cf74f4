"""Protocol folders, which are CSV lists in the layout of Idiap's Bob.

`layout` names the lists, and `settings` describes protocol.toml. `lists` reads a folder, with `listed` to
find the samples that it names. `export` writes one. docs/reference/formats.md specifies them.
"""
