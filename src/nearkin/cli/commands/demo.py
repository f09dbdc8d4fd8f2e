"""`nearkin demo`: pivot search and teaching on scikit-learn's handwritten digits."""

from nearkin.cli.options import NoBrowserOption, PortOption

PIVOT_COUNT, QUERY_COUNT = 10, 100
# About the distance from a digit to its tenth nearest, for pixel values in [0, 16].
RADIUS = 22.0


def run_demo(*, port: PortOption = None, no_browser: NoBrowserOption = False) -> None:
    """Try it on 1,797 handwritten digits, with nothing to download.

    \b
      nearkin demo
    """
    import numpy as np
    from PIL import Image
    from sklearn.datasets import load_digits

    from nearkin import Index, Lesson, select_pivots
    from nearkin.files.formats.images import build_image_column, reduce_image
    from nearkin.tables.table import Table
    from nearkin.web import serve

    digits = load_digits()
    pixels = digits.data
    print(f"{len(pixels):,} handwritten digits of 8 x 8 pixels (Alpaydin and Kaynak).", flush=True)

    selection = select_pivots(pixels, PIVOT_COUNT)
    rows = ", ".join(map(str, selection.ids))
    print(f"Chose {PIVOT_COUNT} pivots in {selection.seconds.sum():.2f} s: rows {rows}.")
    index = Index(pixels, pivots=selection.ids)
    hits = index.within(pixels[:QUERY_COUNT], RADIUS)
    computed, skipped = hits.stats
    print(
        f"Range search, {QUERY_COUNT} queries at radius {RADIUS:g}: {len(hits.ids):,} matches.\n"
        f"The pivots skipped {skipped:,} of {computed + skipped:,} distances "
        f"({skipped / (computed + skipped):.0%})."
    )
    print("Now teach it: say whether two digits are the same. Ctrl-C ends the demo.", flush=True)

    intensities = (255 - digits.images * 255 / 16).astype(np.uint8)
    images = build_image_column([reduce_image(Image.fromarray(digit)) for digit in intensities])
    lesson = Lesson(Table({"image": images, "pixels": pixels}), clusters=10, model=None)
    serve(lesson, port=port, browser=not no_browser, title="Handwritten digits")
