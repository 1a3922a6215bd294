"""Which tests may share the machine. tests/run-lanes runs "alone", and then the others at once.

A file goes in a shared lane only if its tests count CPU time or work, never the wall clock's time.
"""
FOLDERS = {"guest": "left", "fuzz": "right", "unit": "right"}
SHARED = {
    "left": {"test_debug_info", "test_detours", "test_heap_allocators",
             "test_heap_library", "test_symbols", "test_unwinding", "test_names"},
    "right": {"test_page", "test_inputs", "test_report", "test_diff", "test_trim",
              "test_own_code", "test_packaging", "test_install", "test_go", "test_go_pprof",
              "test_scripts", "test_script_walkers", "test_python_walker", "test_real_programs",
              "test_protocols", "test_transport", "test_dotnet", "test_32_bit"},
}
NAMES = ["alone", *SHARED]


def lane_of(item):
    return FOLDERS.get(item.path.parent.name) or next(
        (lane for lane, members in SHARED.items()
         if item.path.stem in members and not item.get_closest_marker("timed")), "alone")
