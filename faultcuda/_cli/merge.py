"""`faultcuda merge`: one gate over the reports of a run's shards."""

import sys

from faultcuda._gate import Gate
from faultcuda._gate.merging import merge_shards
from faultcuda._judging import load_plugins
from faultcuda._options import Options
from faultcuda._options.values import first_and_count


def merge(files: list[str], options: Options) -> int:
    merged = merge_shards(files, options)
    gate = Gate(merged.options, merged.root, merged.device, load_plugins())
    gate.open_files()
    for result in merged.results:
        gate.screen(gate.compact(result))
    report = gate.close(merged.results, merged.interrupted, merged.failures)
    if failed := merged.failed_tests:
        report.notes.append(f"{first_and_count(failed)} failed without any finding, so the exit status is 1.")
    for text in gate.summarize(report):
        print(text, file=sys.stderr)
    return int(bool(report.failures or failed))
