"""`lint-imports` keeps the parts in layers. This keeps the modules within a part free of circles."""

from graphlib import TopologicalSorter

import grimp


def test_no_modules_import_each_other_even_inside_functions():
    graph = grimp.build_graph("candy_bio", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # a circle raises an error that lists it
    assert order.index("candy_bio.runs.run") < order.index("candy_bio.reports.rendering")
