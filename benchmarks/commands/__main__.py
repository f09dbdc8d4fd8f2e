"""Benchmark the command: its latency, the quality of its defaults, and its limits."""

import tempfile
from contextlib import chdir

from benchmarks.commands import latency, limits, quality
from benchmarks.common.timing import create_parser, describe_hardware, publish_block

# Each case's function, and the docs page that holds its table, if one does.
CASES = {
    "start": (latency.measure_startup, "commands.md"),
    "million": (latency.measure_overhead, None),
    "radius": (quality.measure_radius, "commands.md"),
    "titles": (quality.measure_titles, "features.md"),
    "prose": (quality.measure_prose, "features.md"),
    "photos": (quality.measure_photos, "features.md"),
    "copies": (quality.measure_copies, "features.md"),
    "refusals": (limits.measure_refusals, None),
}
UNTIMED_CASES = {"radius", "titles", "copies"}


def main():
    arguments = create_parser(__doc__, CASES).parse_args()
    data_directory = arguments.data.resolve()
    for name in arguments.only:
        measure, page = CASES[name]
        with tempfile.TemporaryDirectory() as directory, chdir(directory):
            result = measure(data_directory)
        if name not in UNTIMED_CASES:
            result += f"\n\n{describe_hardware()}."
        print(result, end="\n\n", flush=True)
        if arguments.publish and page:
            publish_block(page, f"commands-{name}", result)


if __name__ == "__main__":
    main()
