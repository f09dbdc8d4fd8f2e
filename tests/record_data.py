"""Generate records with known entities, and answer a matcher's questions from those."""

import csv

import numpy as np

SYLLABLES = [a + b + c for a in "bdfghklmnprstvz" for b in "aeiou" for c in ("", "n", "r", "l")]
LETTERS = list("abcdefghijklmnopqrstuvwxyz")


def generate_words(generator, count, syllable_count=2):
    return ["".join(parts) for parts in generator.choice(SYLLABLES, (count, syllable_count))]


def corrupt_cell(generator, cell, probability):
    """Return `cell` with a typo, or blank, each with `probability`."""
    draw = generator.random()
    if draw < probability:
        index = generator.integers(len(cell))
        alphabet = list("0123456789") if cell[index].isdigit() else LETTERS
        return cell[:index] + generator.choice(alphabet) + cell[index + 1 :]
    return "" if draw < 2 * probability else cell


def generate_people(entity_count=150, sizes=(1, 1, 2, 3), noise=0.1, seed=0):
    """Return shuffled rows as dicts, and each row's entity. `sizes` repeats over the entities."""
    generator = np.random.default_rng(seed)
    first_names, cities = generate_words(generator, 40), generate_words(generator, 12, 3)
    people = [
        {
            "first": generator.choice(first_names).title(),
            "last": surname.title(),
            "born": str(np.datetime64("1950-01-01") + generator.integers(18_000)),
            "city": generator.choice(cities).title(),
            "phone": f"{generator.integers(200, 999)}-{generator.integers(10**6, 10**7)}",
        }
        for surname in generate_words(generator, entity_count, 3)
    ]
    entities = generator.permutation(np.arange(entity_count).repeat(np.resize(sizes, entity_count)))
    rows = [
        {name: corrupt_cell(generator, cell, noise) for name, cell in people[entity].items()}
        for entity in entities
    ]
    return rows, entities


def generate_linked_people(entity_count=150, second_sizes=(1, 1, 0), noise=0.1, seed=0):
    """Return two tables and the entities of both: one record in the first, `second_sizes` more."""
    rows, entities = generate_people(entity_count, np.add(second_sizes, 1), noise, seed)
    first = np.unique(entities, return_index=True)[1]
    second = np.setdiff1d(np.arange(len(rows)), first)
    return [rows[i] for i in first], [rows[i] for i in second], entities[np.append(first, second)]


def generate_products(product_count=120, seed=0):
    """Return two catalogues of the same products in different styles, and their entities."""
    generator = np.random.default_rng(seed)
    brands, kinds, traits = (generate_words(generator, count) for count in (6, 8, 30))
    first, second = [], []
    for _ in range(product_count):
        brand, kind = generator.choice(brands), generator.choice(kinds)
        series, number = (
            "".join(generator.choice(LETTERS[:4], 2)).upper(),
            generator.integers(100, 999),
        )
        words, price = generator.choice(traits, 4, replace=False), generator.lognormal(4, 1)
        first.append(
            {
                "name": f"{brand} {' '.join(words[:3])} {kind} - {series}{number}",
                "price": f"{price:.2f}",
            }
        )
        title = f"{brand.upper()} {series}-{number} {kind} ({' '.join(words[2:])})"
        second.append({"title": title, "cost": f"{price * generator.uniform(0.9, 1.1):.2f}"})
    order = generator.permutation(product_count)
    return first, [second[i] for i in order], np.append(np.arange(product_count), order)


def list_pairs(entities, first_count=None):
    """Return the pairs with equal entities; with `first_count`, numbered in their own tables."""
    entities = np.asarray(entities)
    if first_count is None:
        pairs = np.triu(entities[:, None] == entities, 1)
    else:
        pairs = entities[:first_count, None] == entities[first_count:]
    return set(map(tuple, np.argwhere(pairs).tolist()))


def get_first_count(matcher):
    return len(matcher.tables[0]) if len(matcher.tables) == 2 else None


def get_matched_pairs(matcher):
    left, right, _ = matcher.get_matches()
    return set(zip(left.tolist(), right.tolist(), strict=True))


def compute_f1(matcher, entities):
    found, expected = get_matched_pairs(matcher), list_pairs(entities, get_first_count(matcher))
    return 2 * len(found & expected) / (len(found) + len(expected))


def answer_questions(matcher, entities, count, wrong_indices=()):
    for index in range(count):
        a, b = matcher.question()
        is_same = entities[a] == entities[b + (get_first_count(matcher) or 0)]
        matcher.answer(a, b, "same" if is_same != (index in wrong_indices) else "different")


def write_rows(path, rows, encoding="utf-8"):
    with path.open("w", encoding=encoding, newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path
