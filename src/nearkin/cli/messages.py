"""Print messages to standard error, with control characters escaped."""

import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nearkin.features.preprocessing import Preprocessor
    from nearkin.features.recipe import Recipe

_CONTROL_CHARACTERS = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
# The line of one role lists at most this many columns.
MAX_LISTED_COLUMNS = 20

_METRIC_DESCRIPTIONS = {
    "levenshtein": "levenshtein: the number of edits",
    "haversine": "haversine: km over the earth",
    "euclidean": "euclidean, on the numbers as they are",
    "inner_product": "inner_product: minus the dot product, so the largest product comes first",
}
_ITEM_NAMES = {
    "words": "sets of words",
    "lists": "the elements of lists",
    "bits": "strings of bits",
}


def escape_control_characters(text: str) -> str:
    return _CONTROL_CHARACTERS.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def print_message(line: str) -> None:
    print(escape_control_characters(line), file=sys.stderr)


def format_roles(roles: dict[str, str]) -> list[str]:
    """Return one line per role, listing its columns. Excluded roles come last."""
    lines = []
    for role in dict.fromkeys(sorted(roles.values(), key=lambda role: role in ("id", "ignored"))):
        names = [name for name in roles if roles[name] == role]
        omitted_count = len(names) - MAX_LISTED_COLUMNS
        suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
        label = "id (left out)" if role == "id" else role
        lines.append(f"  {label}: {', '.join(names[:MAX_LISTED_COLUMNS])}{suffix}")
    return lines


def print_roles(roles: dict[str, str]) -> None:
    for line in format_roles(roles):
        print_message(line)


def print_recipe(recipe: Recipe) -> None:
    """Print the roles and weights of the columns, and the decisions that fitting noted."""
    print_roles(recipe.roles)
    print_notes([*format_weights(recipe.weights), *recipe.notes])


def print_notes(notes: list[str]) -> None:
    for note in notes:
        print_message(f"  {note}")


def format_weights(weights: Mapping[str, float]) -> list[str]:
    """Return one line with the weights other than 1, or no line."""
    entries = [f"{name}={weight:g}" for name, weight in weights.items() if weight != 1]
    return [f"weights: {', '.join(entries)}"] if entries else []


def describe_metric(preprocessor: Preprocessor, parameters: Mapping[str, Any] | None = None) -> str:
    """Return the name of the distance, with its unit or range, or its `parameters`."""
    distance, metric = preprocessor.distance, str(preprocessor.metric)
    if distance is None:
        if metric == "haversine" and len(preprocessor.columns) == 2:
            latitude, longitude = preprocessor.columns
            return f"haversine: km over the earth, with latitude {latitude}, longitude {longitude}"
        if parameters and "p" in parameters:
            return f"{metric}, with p = {parameters['p']:g}"
        if preprocessor.text_items and (
            items := _ITEM_NAMES.get(preprocessor.text_items.item_format)
        ):
            return f"{metric}, on {items}"
        return _METRIC_DESCRIPTIONS.get(metric, metric)
    if distance.embedding is not None:
        return "taught" if distance.quadratic_form is None else "mahalanobis"
    from nearkin.features.encoders.pixels import PixelEncoder

    encoders = distance.recipe.encoders
    if set(distance.recipe.weights.values()) != {1}:
        return "features, with every column scaled and then weighted"
    if len(encoders) > 1 or preprocessor.roles[preprocessor.columns[0]] not in ("text", "image"):
        return "features, with every column scaled to count alike"
    has_pixels = isinstance(encoders[preprocessor.columns[0]], PixelEncoder)
    return f"features, from 0 to {'1' if has_pixels else 'about 1.4'}"
