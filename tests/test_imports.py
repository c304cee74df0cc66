import graphlib

import grimp

PACKAGES = ("", "_controller", "_analyzer", "_converters", "_core", "_proto")


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph(*(f"perfboard{suffix}" for suffix in PACKAGES), cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 200
