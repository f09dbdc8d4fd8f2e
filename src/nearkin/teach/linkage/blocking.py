"""Blocking: propose the pairs of records that are worth comparing, in about linear time.

Two methods complement each other, and each keeps a fixed number of pairs for a record:

- *Sorted neighbourhood.* Sort by two fields, for each ordered pair of the most informative fields,
  and score the records in a sliding window by the rarity of the values that they share.
- *Token neighbours.* Search an `Index` of the records' rare trigrams, wherever those occur.

Unlike a search, blocking can miss a pair.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from nearkin.index.index import Index
from nearkin.runtime.jit import fast_kernel
from nearkin.runtime.simd import count_bits, prefetch_line
from nearkin.runtime.threads import map_in_threads, resolve_thread_count
from nearkin.tables.arrow import (
    arrow_to_numpy,
    pc,
)
from nearkin.teach.linkage.fields import MISSING_CODE, Field, FieldType
from nearkin.teach.linkage.records import RecordSet, decode_pairs, encode_pairs, sort_unique
from nearkin.teach.linkage.tokens import TokenMatrix, TokenType, get_utf8_buffers

# Pairs kept for each record by each method. More raise recall and the cost of comparing.
NEIGHBOR_COUNT = 8
WINDOW_SIZE = 6
MAX_SORT_FIELDS = 5
MAX_SCORED_FIELDS = 12
# A pair is kept if its score is within this many nats of log(record_count), the evidence needed.
# Where records hold too little information for that, half of a typical record's is enough.
SCORE_SLACK = 2.0

# Up to this size the slack is wider. That about doubles the candidates, and answers gain more.
MAX_WIDE_BLOCKING_RECORDS, WIDE_SCORE_SLACK = 200_000, 4.0
# A cell adds factor × information − penalty to the score. By level: missing, different, near-equal,
# equal, and equal with near-equal signatures.
WEIGHT_FACTORS = np.array([0, 0, 0.7, 1, 1], np.float32)
PENALTIES = np.array([0, 1.5, 0, 0, 0], np.float32)
# Postings scanned by the token search: a fixed budget, which makes it exact for small tables,
# plus a budget for each record. The most frequent tokens are dropped to fit.
BASE_POSTING_BUDGET = 300_000_000
POSTING_BUDGET_PER_RECORD = 1_000
# Above this many records, a table of short fields is blocked by sorted neighbourhood alone.
MAX_TOKEN_SEARCH_RECORDS = 20_000
# Records ahead whose lists are fetched into the cache.
PREFETCH_DISTANCE = 16

CELL_DTYPE = np.dtype([("signature", np.uint64), ("code", np.int32), ("weight", np.float32)])


class NeighborLists(NamedTuple):
    """Each record's best partners so far: arrays of shape (record_count, NEIGHBOR_COUNT)."""

    rows: np.ndarray  # int32; -1 in an empty slot.
    scores: np.ndarray  # float32; the minimum score in an empty slot.


class ScoredWindows(NamedTuple):
    """One pass: the sorted `rows`, and two arrays of shape (len(rows), WINDOW_SIZE)."""

    rows: np.ndarray  # int32
    partners: np.ndarray  # int32
    scores: np.ndarray  # float32; −∞ in an empty slot.


def propose_pairs(records: RecordSet) -> np.ndarray:
    """Return the sorted keys of the candidate pairs (see `encode_pairs`)."""
    keys = [_find_sorted_neighbors(records)]
    if records.has_text or len(records) <= MAX_TOKEN_SEARCH_RECORDS:
        keys.append(_find_token_neighbors(records))
    return sort_unique(np.concatenate(keys))


def _compute_min_score(record_count: int, entropy: float) -> float:
    if record_count <= MAX_WIDE_BLOCKING_RECORDS:
        return min(np.log(record_count), entropy) - WIDE_SCORE_SLACK
    return min(np.log(record_count) - SCORE_SLACK, entropy / 2)


def _find_sorted_neighbors(records: RecordSet) -> np.ndarray:
    fields = sorted(records.fields, key=lambda field: -field.entropy)[:MAX_SCORED_FIELDS]
    cells = np.stack([_describe_cells(field) for field in fields], axis=1)
    sort_fields = [field for field in fields[:MAX_SORT_FIELDS] if len(field.keys)] or fields[:1]
    min_score = _compute_min_score(len(records), sum(field.entropy for field in fields))
    # Ties are broken by the remaining fields, so similar records are adjacent in a large block.
    base_order = np.arange(len(records), dtype=np.int32)
    for field in reversed(sort_fields):
        base_order = _sort_rows(base_order, field.codes - MISSING_CODE)
    orders = {field: _sort_rows(base_order, field.codes) for field in sort_fields}
    passes = []  # Each sorts the rows of one of `orders` again, by a primary key.
    for field in sort_fields:
        others = [other for other in sort_fields if other is not field] or [field]
        # If a window holds all the records of a value, their order makes no difference.
        if field.counts[field.counts <= 2 * WINDOW_SIZE].sum() > 0.8 * field.counts.sum():
            others = [field]
        passes += [(orders[other], field.codes) for other in others]
        # Sorting by the reversed value finds errors in the first characters.
        if len(field.keys) ** 2 > len(records):
            passes.append((orders[field], _rank_reversed_values(field)))

    def score_pass(index: int) -> ScoredWindows:
        # Alternating the direction lets a long run from either table meet the other's records.
        rows = _sort_rows(*passes[index])[:: -1 if index % 2 else 1].copy()
        shape = (len(rows), WINDOW_SIZE)
        windows = ScoredWindows(
            rows, np.empty(shape, np.int32), np.full(shape, -np.inf, np.float32)
        )
        _score_windows(cells.take(rows, axis=0), records.first_count or 0, windows)
        return windows

    shape = (len(records), NEIGHBOR_COUNT)
    lists = NeighborLists(np.full(shape, -1, np.int32), np.full(shape, min_score, np.float32))
    for windows in map_in_threads(score_pass, range(len(passes)), resolve_thread_count(None)):
        _collect_neighbors(windows, min_score, lists)
    rows, slots = np.nonzero(lists.rows >= 0)
    return encode_pairs(rows, lists.rows[rows, slots])


def _sort_rows(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return those `rows` that have a code, stably sorted by it."""
    # Sorting packed values is several times faster than a stable argsort.
    keys = np.sort(codes[rows].astype(np.int64) << 32 | np.arange(len(rows)))
    return rows[keys[np.searchsorted(keys, 0) :] & 0xFFFFFFFF]


def _describe_cells(field: Field) -> np.ndarray:
    """Return each record's code, its information in nats and a 64-bit set of its bigrams."""
    values = np.zeros(len(field.keys) + 1, CELL_DTYPE)
    values["code"] = np.append(np.arange(len(field.keys)), MISSING_CODE)
    values["weight"][:-1] = -np.log(field.frequencies)
    if field.type is not FieldType.NUMBER:
        signatures = np.zeros(len(field.keys), np.uint64)
        _hash_bigrams(*get_utf8_buffers(field.keys), signatures)
        values["signature"][:-1] = signatures
    return values[field.codes]


def _rank_reversed_values(field: Field) -> np.ndarray:
    ranks = arrow_to_numpy(pc.rank(pc.utf8_reverse(field.keys))).astype(np.int32)
    return np.append(ranks, MISSING_CODE)[field.codes]


@fast_kernel
def _hash_bigrams(data: np.ndarray, offsets: np.ndarray, signatures: np.ndarray) -> None:
    for value in range(len(signatures)):
        previous = 0
        # Longer values would fill the signature, and look like every other long value.
        for index in range(offsets[value], min(offsets[value + 1], offsets[value] + 24)):
            bit = ((previous * 256 + data[index]) * 0x9E3779B1 >> 26) & 63
            signatures[value] |= np.uint64(1) << np.uint64(bit)
            previous = data[index]


@fast_kernel
def _score_windows(cells: np.ndarray, first_count: int, windows: ScoredWindows) -> None:
    """Score each record against the previous `WINDOW_SIZE` that it may be paired with.

    `cells` is in the order of `windows.rows`. `first_count` is 0 for one table.
    """
    recent = np.zeros((2, WINDOW_SIZE), np.int64)  # Positions; two tables have one window each.
    seen_counts = np.zeros(2, np.int64)
    for position, row in enumerate(windows.rows):
        own_side = int(row < first_count)
        other_side = 1 - own_side if first_count else own_side
        for slot in range(min(seen_counts[other_side], WINDOW_SIZE)):
            other = recent[other_side, slot]
            score = np.float32(0)
            for field in range(cells.shape[1]):
                a, b = cells[position, field], cells[other, field]
                shared = count_bits(a.signature & b.signature)
                is_near = (2 * shared > count_bits(a.signature | b.signature) - 2) & (shared > 1)
                is_present = min(a.code, b.code) != MISSING_CODE
                # A table lookup, since branches on these conditions would be mispredicted.
                level = is_present * (1 + is_near + 2 * (a.code == b.code))
                score += WEIGHT_FACTORS[level] * min(a.weight, b.weight) - PENALTIES[level]
            windows.partners[position, slot] = windows.rows[other]
            windows.scores[position, slot] = score
        recent[own_side, seen_counts[own_side] % WINDOW_SIZE] = position
        seen_counts[own_side] += 1


@fast_kernel
def _collect_neighbors(windows: ScoredWindows, min_score: float, lists: NeighborLists) -> None:
    all_rows, all_scores = lists.rows.reshape(-1), lists.scores.reshape(-1)
    for position, row in enumerate(windows.rows):
        upcoming = windows.rows[min(position + PREFETCH_DISTANCE, len(windows.rows) - 1)]
        prefetch_line(all_rows, upcoming * NEIGHBOR_COUNT)
        prefetch_line(all_scores, upcoming * NEIGHBOR_COUNT)
        for slot in range(WINDOW_SIZE):
            score, partner = windows.scores[position, slot], windows.partners[position, slot]
            if score > min_score:
                _insert_neighbor(lists, row, partner, score)
                _insert_neighbor(lists, partner, row, score)


@fast_kernel
def _insert_neighbor(lists: NeighborLists, row: int, other: int, score: float) -> None:
    """Insert into a list sorted by descending score, dropping its last entry."""
    for slot in range(NEIGHBOR_COUNT):
        if lists.rows[row, slot] == other:
            return
    slot = NEIGHBOR_COUNT - 1
    if score <= lists.scores[row, slot]:
        return
    while slot > 0 and lists.scores[row, slot - 1] < score:
        lists.rows[row, slot] = lists.rows[row, slot - 1]
        lists.scores[row, slot] = lists.scores[row, slot - 1]
        slot -= 1
    lists.rows[row, slot], lists.scores[row, slot] = other, score


def _find_token_neighbors(records: RecordSet) -> np.ndarray:
    vectors = _select_rare_tokens(records.token_matrices)
    rows = np.flatnonzero(np.diff(vectors.indptr))
    searches = [(rows, rows, NEIGHBOR_COUNT + 1)]
    if records.first_count is not None:
        first, second = rows[rows < records.first_count], rows[rows >= records.first_count]
        searches = [(first, second, NEIGHBOR_COUNT), (second, first, NEIGHBOR_COUNT)]
    keys = [np.empty(0, np.int64)]
    for queries, items, k in searches:
        if len(queries) and len(items):
            index = Index(vectors[items], metric="cosine")
            result = index.nearest(vectors[queries], k=min(k, len(items)))
            left, right = np.broadcast_arrays(queries[:, None], items[result.ids])
            is_kept = (left != right) & (result.distances < 1)
            keys.append(encode_pairs(left[is_kept], right[is_kept]))
    return np.concatenate(keys)


def _select_rare_tokens(matrices: dict[TokenType, TokenMatrix]) -> sparse.csr_array:
    """Return trigram and word vectors side by side, without the tokens that exceed the budget."""
    parts = [
        sparse.csr_array(
            (np.sqrt(matrix.squared_idf)[matrix.tokens], matrix.tokens, matrix.offsets),
            shape=(len(matrix.squared_norms), len(matrix.squared_idf)),
        )
        for matrix in (matrices[TokenType.TRIGRAM], matrices[TokenType.WORD])
    ]
    vectors = sparse.hstack(parts, format="csr")
    counts = np.bincount(vectors.indices, minlength=vectors.shape[1])
    sorted_counts = np.sort(counts)
    budget = BASE_POSTING_BUDGET + POSTING_BUDGET_PER_RECORD * vectors.shape[0]
    dropped_counts = sorted_counts[np.cumsum(sorted_counts**2) > budget]
    if len(dropped_counts):
        vectors.data[counts[vectors.indices] >= dropped_counts[0]] = 0
        vectors.eliminate_zeros()
    return vectors


def propose_transitive_pairs(keys: np.ndarray, scores: np.ndarray, record_count: int) -> np.ndarray:
    """Return the pairs (a, c) where b is one of a's best partners in `keys`, and c one of b's.

    Comparing these completes a large entity, and exposes a record that would chain two.
    """
    left, right = decode_pairs(keys)
    rows, partners = np.concatenate([left, right]), np.concatenate([right, left])
    order = _sort_rows(np.argsort(-np.tile(scores, 2), kind="stable"), rows)
    rows, partners = rows[order], partners[order]
    counts = np.bincount(rows, minlength=record_count)
    ranks = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    is_kept = ranks < 2 * NEIGHBOR_COUNT
    entries = (np.ones(is_kept.sum(), bool), (rows[is_kept], partners[is_kept]))
    best = sparse.csr_array(entries, shape=(record_count, record_count))
    left, right = (best @ best).nonzero()
    return sort_unique(encode_pairs(left, right)[left != right])
