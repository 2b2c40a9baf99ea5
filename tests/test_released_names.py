"""Whatever the documentation of release 0.1.0 showed can still be imported from where it was.

Scripts and plugins rely on these names. Add to the list when a release documents more, and never take from it.
"""

from importlib import import_module

import pytest

RELEASED_NAMES = {
    # The Python API.
    "acd_core": """
        DEFAULT_THRESHOLD AcdError Alignment Audio Block Checkup Clip Cluster DecodeError Duplicate Effort Engine Entry
        Event Index InputError Kind Library LibraryError Match Raw Sound Storage Tally UsageError check clock compare
        hookimpl
    """,
    "acd_core.dataset.build": "Recipe build",
    "acd_core.edits": "Stage Studio Take Transform draw_edits edit installed_transforms",
    "acd_core.report": "write_report",
    "acd_core.scoring": "Report score",
    "acd_core.tuning": "Label refit",
    "acd_core.excerpts": "cut excerpts read_mono read_windows",
    "acd_core.pairs": "SPAN_COLUMNS Pair Spans hold_back is_held_back read_file_pairs read_pairs read_spans",
    "acd_core.tables": "Table csv_line read_table write_table",
    # The contracts of plugins.
    "acd_core.hookspecs": """
        acd_commands acd_decode acd_descriptor acd_engine acd_formats acd_index acd_suffixes acd_transforms hookimpl
        hookspec
    """,
    "acd_core.engine": """
        MAX_PAUSE_S MAX_SLIP_S Alignment Boundary ClipDescriptor Damage Descriptor Engine Index LiveMatcher Matcher
        Neighbours Storage
    """,
    # The modules that engines may share.
    "acd_core.audio": """
        BLOCK_SAMPLES MAX_CHANNELS MAX_HOURS MAX_RATE_HZ MIN_RATE_HZ NARROWBAND_HZ RAW_ENCODINGS Audio Block Coded
        Doubles Floats Integers Raw Readable Sound check_limits join listen split to_floats
    """,
    "acd_core.odds": """
        BASE_LIBRARY_S BASE_QUERY_S MAX_LOG_ODDS MAX_QUERY_S MIN_SCORE SURE_SCORE Chances least_score probability
    """,
    "acd_core.segments": "MAX_DEAD_SHARE MERGE_RATIO Contents Segments Sizes deal schema",
    "acd_core.spectra": "Shape Spectra band_weights mel",
    "acd_core.windows": "SILENT_PEAK Window Windows",
    # The modules that commands may share.
    "acd_core.cli.console": "Complaints ShownTally complain count counted say stderr",
    "acd_core.cli.options": """
        AnyFormat ClusterAddress Db Device Document Efforts EngineName Format Formatted Html Jobs Model Out Paths Seed
        Threshold Work needing resolve_format work_folder workers
    """,
    "acd_core.cli.output": """
        line short show_duplicates show_entries show_events show_info show_matches stdout write_document write_page
        write_records
    """,
}


@pytest.mark.parametrize("module_name", RELEASED_NAMES)
def test_a_released_module_still_has_its_names(module_name):
    module = import_module(module_name)

    assert [name for name in RELEASED_NAMES[module_name].split() if not hasattr(module, name)] == []
