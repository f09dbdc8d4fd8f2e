"""The page's static files, for both the server and the widget."""

from pathlib import Path

STATIC_DIRECTORY = Path(__file__).parent / "static"
STYLESHEET_NAME = "style.css"
MEDIA_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def read_assets() -> dict[str, str]:
    """Return each file's text by its relative URL, with all CSS joined as `STYLESHEET_NAME`.

    The shared CSS files come first, so that those in subdirectories can override them.
    """
    paths = sorted(STATIC_DIRECTORY.rglob("*"), key=lambda path: (len(path.parts), path))
    assets = {
        path.relative_to(STATIC_DIRECTORY).as_posix(): path.read_text(encoding="utf-8")
        for path in paths
        if path.suffix in MEDIA_TYPES
    }
    stylesheets = [assets.pop(name) for name in list(assets) if name.endswith(".css")]
    return assets | {STYLESHEET_NAME: "\n".join(stylesheets)}
