"""What import-linter's contracts can't say."""

from graphlib import TopologicalSorter

import grimp


def test_no_files_import_one_another_in_a_circle():
    """Across rooms too, and counting imports within functions and those for types alone."""
    graph = grimp.build_graph("protox_ray", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(TopologicalSorter(imports).static_order())) == len(graph.modules)
