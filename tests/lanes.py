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
    # These spend most of their time waiting for a daemon.
    "waiting": {"test_faults", "test_inject", "test_doctor", "test_incidents", "test_state_dir",
                "test_listen", "test_labels", "test_pods", "test_security", "test_command_line",
                "test_push", "test_serve", "test_service_manager", "test_kernel_features",
                "test_verifier", "test_scope", "test_helpers", "test_moved_code"},
}
NAMES = ["alone", *SHARED]


def lane_of(item):
    return FOLDERS.get(item.path.parent.name) or next(
        (lane for lane, members in SHARED.items()
         if item.path.stem in members and not item.get_closest_marker("timed")), "alone")
