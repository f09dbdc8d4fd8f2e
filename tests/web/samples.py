"""Small synthetic tables of each kind. Each function returns a table and its rows' true groups."""

import numpy as np
from PIL import Image

from nearkin.files.formats.images import build_image_column, reduce_image
from nearkin.tables.table import Table

TOPIC_PHRASES = [
    ["my card has not arrived", "where is the new card", "the card is still in the post"],
    ["please refund this order", "I want a refund today", "the refund is not showing"],
    ["I forgot my password", "reset the password please", "my password does not work"],
]


def create_birds(row_count=90):
    rng = np.random.default_rng(0)
    true_labels = np.arange(row_count) % 3
    weights = (30 + 9 * true_labels + rng.normal(0, 2, row_count)).round(1).astype(str)
    weights[7] = ""
    columns = {
        "id": [f"bird-{row:03}" for row in range(row_count)],
        "weight": weights.tolist(),
        "wing": (20 + 6 * (true_labels == 1) + rng.normal(0, 1.5, row_count)).round(2),
        "noise": rng.normal(0, 1, row_count).round(3),
        "ring": [["red", "blue", "blue", ""][row % 4] for row in range(row_count)],
    }
    return Table(columns), true_labels


def create_tickets(row_count=90):
    rng = np.random.default_rng(0)
    true_labels = np.arange(row_count) % 3
    suffixes = ["since Monday", "again", "after a week", "and I am worried", "thank you", "help"]
    texts = [
        f"{rng.choice(TOPIC_PHRASES[topic])} {' '.join(rng.choice(suffixes, 2))} ({row})"
        for row, topic in enumerate(true_labels)
    ]
    return Table({"ticket": texts}), true_labels


def create_images(row_count=90):
    rng = np.random.default_rng(0)
    true_labels = np.arange(row_count) % 3
    pixels = rng.integers(0, 140, (row_count, 9, 9), dtype=np.uint8)
    for row, band in enumerate(true_labels):
        pixels[row, 3 * band : 3 * band + 3] += 110
    images = build_image_column(reduce_image(Image.fromarray(each)) for each in pixels)
    file_names = [f"band-{row}.png" for row in range(row_count)]
    return Table({"file": file_names, "image": images}), true_labels


def list_ticket_texts(row_count=90):
    return create_tickets(row_count)[0].get_strings("ticket")


def create_mixed_tickets(row_count=90):
    """Return tickets with a date and two categories, none of which is related to the text."""
    rng = np.random.default_rng(1)
    days = np.datetime64("2027-01-01") + rng.integers(0, 300, row_count)
    return {
        "opened": days.astype(str).tolist(),
        "channel": rng.choice(["mail", "phone"], row_count).tolist(),
        "plan": rng.choice(["free", "paid"], row_count).tolist(),
        "ticket": list_ticket_texts(row_count),
    }
