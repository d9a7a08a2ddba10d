import grimp


def test_no_module_of_the_script_imports_itself_by_way_of_others():
    graph = grimp.build_graph("verify", cache_dir=None)
    cycles = [
        chain
        for module in graph.modules
        for imported in graph.find_modules_directly_imported_by(module)
        if (chain := graph.find_shortest_chain(imported, module))
    ]
    assert graph.count_imports() > 100
    assert cycles == []
