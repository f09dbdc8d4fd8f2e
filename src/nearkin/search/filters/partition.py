"""The partition filter for edit distances of at most 2 (Pass-Join; Li and others, 2011).

Each item is cut into radius + 1 parts, so the edits leave one part intact, and that part occurs in
the query at one of a few shifts. A probe looks one such substring up in a hash table. The entries
of its bucket are then tested by signature. Each character of a string flips one bit of that, chosen
by its value and by whether it is a repeat. So a substitution changes at most two bits, and any
other edit one.

Rows must be sorted by length. The table is derived from the strings, and is not stored.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nearkin.runtime.casts import int64, uint64
from nearkin.runtime.jit import inline_kernel, nonallocating_kernel
from nearkin.runtime.simd import (
    allocate_stack_array,
    count_lane_bits,
    count_trailing_zeros,
    load_vector,
    mask_less_equal,
    prefetch_line,
    select_max,
    select_min,
)
from nearkin.search.single_query import IdMap, get_threshold, push_row, sort_partial_results
from nearkin.spaces.diagonal_transition import (
    StringPair,
    compute_small_distance,
    extend_match,
    locate_pair,
)
from nearkin.spaces.packed_strings import PackedStrings, compute_offsets, locate_string

# Each length below this has its own range of buckets, which keeps a join's accesses in cache.
LENGTH_CLASS_COUNT = 64

# Signatures tested at once. The entry arrays are padded by as many.
SCAN_WIDTH = 16

# The number of (length, part, shift) combinations at radius 2.
MAX_PROBES_PER_QUERY = 19

# Probes listed, and candidates verified, in one call. Both buffers stay in the L2 cache.
PROBE_CAPACITY, CANDIDATE_CAPACITY = 2**14, 2**13

# The number of probes or candidates by which a prefetch precedes its use.
PREFETCH_DISTANCE = 8

# A table is useless if an item's own buckets hold more than this fraction of the rows, plus so many
# entries. That happens when most strings share a long prefix or suffix.
MAX_SCANNED_FRACTION, MIN_SCANNED_LIMIT = 1 / 16, 512

_SINGLE_QUERY_CAPACITY = 256
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D


class PartitionTable(NamedTuple):
    """A hash table with an entry for each part of each row. Rows ascend within a bucket."""

    radius: int
    class_offsets: np.ndarray  # int64 (part_count × LENGTH_CLASS_COUNT + 1,): the first bucket
    bucket_offsets: np.ndarray  # uint32 (bucket_count + 2,): the first entry
    rows: np.ndarray  # int32 (part_count × row_count + SCAN_WIDTH,)
    signatures: np.ndarray  # int32, like `rows`


class Probes(NamedTuple):
    """Buckets to scan."""

    queries: np.ndarray  # int32
    keys: np.ndarray  # int32: `_encode_key`
    signatures: np.ndarray  # int32
    starts: np.ndarray  # uint32: the first entry not yet scanned
    stops: np.ndarray  # uint32


class Matches(NamedTuple):
    """Candidates, which verification compacts into results."""

    queries: np.ndarray  # int32
    rows: np.ndarray  # int32
    values: np.ndarray  # int32: the key of a candidate's probe, and then a result's distance


def build_partition_table(items: PackedStrings, radius: int) -> PartitionTable | None:
    """Hash the `radius` + 1 parts of each of `items`; return None if too many parts are equal."""
    part_count, row_count = radius + 1, len(items.lengths)
    class_starts = np.searchsorted(items.lengths, np.arange(LENGTH_CLASS_COUNT, dtype=np.int32))
    class_sizes = np.diff(class_starts, append=row_count)
    class_offsets = compute_offsets(np.tile(class_sizes // 2 + 1, part_count))
    bucket_offsets = np.zeros(class_offsets[-1] + 2, np.uint32)
    rows, signatures = np.zeros((2, part_count * row_count + SCAN_WIDTH), np.int32)
    table = PartitionTable(radius, class_offsets, bucket_offsets, rows, signatures)
    _fill_table(table, items, np.empty(row_count, np.uint32), np.empty(row_count, np.int32))
    bucket_sizes = np.diff(bucket_offsets[:-1]).astype(np.float64)
    scanned_count = np.einsum("i,i", bucket_sizes, bucket_sizes) / row_count
    return table if scanned_count <= MAX_SCANNED_FRACTION * row_count + MIN_SCANNED_LIMIT else None


def iter_matches(
    table: PartitionTable, items: PackedStrings, queries: PackedStrings | None
) -> Iterator[tuple[Matches, int]]:
    """Yield the pairs within the table's radius, and the number of distances computed for them.

    Without `queries`, each item is compared with the earlier rows. `values` holds the distances.
    """
    is_self_join, queries = queries is None, queries or items
    capacity = min(PROBE_CAPACITY, MAX_PROBES_PER_QUERY * len(queries.lengths))
    probes = Probes(*np.empty((3, capacity), np.int32), *np.empty((2, capacity), np.uint32))
    query = 0
    while query < len(queries.lengths):
        query, probe_count = _list_probe_batch(table, queries, query, is_self_join, probes)
        probe = 0
        while probe < probe_count:
            matches = Matches(*np.empty((3, CANDIDATE_CAPACITY), np.int32))
            probe, candidate_count, count = _scan_probe_batch(
                table, items, queries, is_self_join, probes, probe, probe_count, matches
            )
            yield Matches(*(column[:count] for column in matches)), candidate_count


@nonallocating_kernel
def search_single_query(
    table: PartitionTable,
    items: PackedStrings,
    id_map: IdMap,
    query: PackedStrings,
    radius: float,
    distances: np.ndarray,
    ids: np.ndarray,
    count: int,
) -> tuple[int, int]:
    """Implement `SingleQuerySearch` for a `radius` that the table covers."""
    probes = Probes(
        allocate_stack_array(MAX_PROBES_PER_QUERY, np.int32),
        allocate_stack_array(MAX_PROBES_PER_QUERY, np.int32),
        allocate_stack_array(MAX_PROBES_PER_QUERY, np.int32),
        allocate_stack_array(MAX_PROBES_PER_QUERY, np.uint32),
        allocate_stack_array(MAX_PROBES_PER_QUERY, np.uint32),
    )
    matches = Matches(
        allocate_stack_array(_SINGLE_QUERY_CAPACITY, np.int32),
        allocate_stack_array(_SINGLE_QUERY_CAPACITY, np.int32),
        allocate_stack_array(_SINGLE_QUERY_CAPACITY, np.int32),
    )
    probe = distance_count = int64(0)
    is_self_join = np.bool_(False)
    _, probe_count = _list_probes(table, query, probe, is_self_join, probes)
    while probe < probe_count:
        probe, candidate_count = _scan_probes(
            table, is_self_join, probes, probe, probe_count, matches
        )
        distance_count += candidate_count
        for match in range(
            _verify_candidates(table.radius, items, query, matches, candidate_count)
        ):
            distance = np.float64(matches.values[match])
            if distance <= get_threshold(distances, count, radius):
                count = push_row(id_map, matches.rows[match], distance, distances, ids, count)
    sort_partial_results(distances, ids, count)
    return count, distance_count


@nonallocating_kernel
def _list_probe_batch(
    table: PartitionTable, queries: PackedStrings, query: int, is_self_join: bool, probes: Probes
) -> tuple[int, int]:
    return _list_probes(table, queries, query, is_self_join, probes)


@nonallocating_kernel
def _scan_probe_batch(
    table: PartitionTable,
    items: PackedStrings,
    queries: PackedStrings,
    is_self_join: bool,
    probes: Probes,
    probe: int,
    probe_count: int,
    matches: Matches,
) -> tuple[int, int, int]:
    """Return the next probe, the number of candidates, and the number of results."""
    probe, count = _scan_probes(table, is_self_join, probes, probe, probe_count, matches)
    return probe, count, _verify_candidates(table.radius, items, queries, matches, count)


@nonallocating_kernel
def _fill_table(
    table: PartitionTable, items: PackedStrings, buckets: np.ndarray, signatures: np.ndarray
) -> None:
    """Sort the rows by bucket, one part at a time, with a counting sort."""
    offsets = table.bucket_offsets
    for row in range(len(signatures)):
        start, length, _ = locate_string(items, row)
        signatures[row] = _compute_signature(items.text, start, length)
    for part in range(table.radius + 1):
        for row in range(len(buckets)):
            start, length, _ = locate_string(items, row)
            part_start, part_stop = _locate_part(length, part, table.radius)
            bucket = _hash_part(
                table, items.text, start + part_start, start + part_stop, length, part
            )
            buckets[row] = bucket
            offsets[uint64(bucket)] += 1
        entry_count = part * len(buckets)
        first_class = part * LENGTH_CLASS_COUNT
        for bucket in range(
            table.class_offsets[first_class], table.class_offsets[first_class + LENGTH_CLASS_COUNT]
        ):
            entry_count += offsets[uint64(bucket)]
            offsets[uint64(bucket)] = entry_count
        for row in range(len(buckets) - 1, -1, -1):
            entry = uint64(offsets[buckets[row]] - 1)
            offsets[buckets[row]] = entry
            table.rows[entry], table.signatures[entry] = row, signatures[row]
    offsets[table.class_offsets[-1]] = len(table.rows) - SCAN_WIDTH


@inline_kernel
def _compute_signature(text: np.ndarray, start: Any, length: Any) -> Any:
    signature, seen, index = 0, 0, start
    while index < start + length:
        character = text[uint64(index)] & 31
        repeat_bit = 5 * character + 11 & 31
        signature ^= 1 << (repeat_bit if seen >> character & 1 else character)
        seen |= 1 << character
        index += 1
    return signature


@inline_kernel
def _locate_part(length: Any, part: Any, radius: Any) -> tuple[Any, Any]:
    """Return the range of characters in one of the `radius` + 1 parts of a string."""
    fraction = 1 << 24 if radius == 0 else 1 << 23 if radius == 1 else (1 << 24) // 3 + 1
    return part * length * fraction >> 24, (part + 1) * length * fraction >> 24


@inline_kernel
def _compute_shift_range(length_difference: Any, part: Any, radius: Any) -> tuple[Any, Any]:
    """Return the shifts at which an item's part is sought in a query this much shorter.

    Some intact part has at most `part` edits before it and `radius − part` after it.
    """
    later_edits = radius - part
    first_shift = select_max(-part, -length_difference - later_edits)
    return first_shift, select_min(part, -length_difference + later_edits) + 1


@inline_kernel
def _encode_key(length_difference: Any, part: Any, shift: Any) -> Any:
    return length_difference << 8 | part << 4 | shift + 2


@inline_kernel
def _hash_part(
    table: PartitionTable, text: np.ndarray, start: Any, stop: Any, length: Any, part: Any
) -> Any:
    """Return the bucket of the bytes `text[start:stop]`, as this part of an item of `length`."""
    value = length
    while start < stop:
        word = _load_word(text, start) << 8 * (8 - select_min(stop - start, 8))
        value = (value ^ word ^ word >> 32) * _HASH_MULTIPLIER
        start += 8
    length_class = part * LENGTH_CLASS_COUNT + select_min(length, LENGTH_CLASS_COUNT - 1)
    first = table.class_offsets[uint64(length_class)]
    bucket_count = table.class_offsets[uint64(length_class + 1)] - first
    return first + ((value >> 33 & 0x7FFFFFFF) * bucket_count >> 31)


@inline_kernel
def _load_word(text: np.ndarray, start: Any) -> Any:
    """Return eight bytes as a little-endian integer. The compiler merges them into one load."""
    word = 0
    for index in range(8):
        word |= int64(text[uint64(start + index)]) << 8 * index
    return word


@inline_kernel
def _list_probes(
    table: PartitionTable, queries: PackedStrings, query: Any, is_self_join: Any, probes: Probes
) -> tuple[Any, Any]:
    """Fill `probes` for the queries from `query` on; return the next query and the probe count."""
    radius, count = table.radius, 0
    while query < len(queries.lengths) and count + MAX_PROBES_PER_QUERY <= len(probes.keys):
        start, length, _ = locate_string(queries, query)
        signature = _compute_signature(queries.text, start, length)
        for difference in range(-select_min(radius, length), 1 if is_self_join else radius + 1):
            item_length = length + difference
            for part in range(radius + 1):
                part_start, part_stop = _locate_part(item_length, part, radius)
                first_shift, shift_stop = _compute_shift_range(difference, part, radius)
                shift_stop = select_min(shift_stop, length - part_stop + 1)
                for shift in range(select_max(first_shift, -part_start), shift_stop):
                    first, index = start + shift, uint64(count)
                    probes.starts[index] = _hash_part(
                        table,
                        queries.text,
                        first + part_start,
                        first + part_stop,
                        item_length,
                        part,
                    )
                    probes.queries[index], probes.signatures[index] = query, signature
                    probes.keys[index] = _encode_key(difference, part, shift)
                    count += 1
        query += 1
    # A loop without branches overlaps its cache misses. It also drops the empty buckets.
    kept_count = uint64(0)
    for probe in range(uint64(count)):
        bucket = uint64(probes.starts[probe])
        entry, stop = table.bucket_offsets[bucket], table.bucket_offsets[bucket + uint64(1)]
        probes.starts[kept_count], probes.stops[kept_count] = entry, stop
        probes.queries[kept_count] = probes.queries[probe]
        probes.keys[kept_count] = probes.keys[probe]
        probes.signatures[kept_count] = probes.signatures[probe]
        kept_count += uint64(entry < stop)
    return query, int64(kept_count)


@inline_kernel
def _scan_probes(
    table: PartitionTable,
    is_self_join: Any,
    probes: Probes,
    probe: Any,
    probe_count: Any,
    matches: Matches,
) -> tuple[Any, Any]:
    """List candidates until `matches` is full; return the next probe and the candidate count."""
    count = 0
    while probe < probe_count:
        upcoming = probes.starts[uint64(select_min(probe + PREFETCH_DISTANCE, probe_count - 1))]
        prefetch_line(table.signatures, upcoming)
        prefetch_line(table.rows, upcoming)
        index = uint64(probe)
        query, key, signature = probes.queries[index], probes.keys[index], probes.signatures[index]
        entry, stop = int64(probes.starts[index]), int64(probes.stops[index])
        max_flips = 2 * table.radius - abs(key >> 8)
        row_limit = query if is_self_join else 2**31 - 1
        while entry < stop and table.rows[uint64(entry)] < row_limit:
            if count + SCAN_WIDTH > len(matches.rows):
                probes.starts[index] = entry
                return probe, count
            flips = count_lane_bits(load_vector(table.signatures, entry, SCAN_WIDTH) ^ signature)
            mask = mask_less_equal(flips, max_flips)
            mask &= (1 << select_min(stop - entry, SCAN_WIDTH)) - 1
            while mask:
                row = table.rows[uint64(entry + count_trailing_zeros(mask))]
                matches.queries[uint64(count)], matches.rows[uint64(count)] = query, row
                matches.values[uint64(count)] = key
                count, mask = count + (row < row_limit), mask & mask - 1
            entry += SCAN_WIDTH
        probe += 1
    return probe, count


@inline_kernel
def _verify_candidates(
    radius: Any, items: PackedStrings, queries: PackedStrings, matches: Matches, count: Any
) -> Any:
    """Keep each pair within `radius` once, with its distance; return the number kept."""
    near_count = uint64(0)
    for candidate in range(count):
        upcoming = matches.rows[uint64(select_min(candidate + 2 * PREFETCH_DISTANCE, count - 1))]
        prefetch_line(items.offsets, upcoming)
        prefetch_line(items.lengths, upcoming)
        upcoming = matches.rows[uint64(select_min(candidate + PREFETCH_DISTANCE, count - 1))]
        prefetch_line(items.text, items.offsets[uint64(upcoming)])
        index = uint64(candidate)
        query, row, key = matches.queries[index], matches.rows[index], matches.values[index]
        pair = locate_pair(queries, query, items, row)
        distance = compute_small_distance(pair, radius)
        if distance <= radius and key == _find_first_key(pair, radius):
            matches.queries[near_count], matches.rows[near_count] = query, row
            matches.values[near_count] = distance
            near_count += uint64(1)
    return int64(near_count)


@inline_kernel
def _find_first_key(pair: StringPair, radius: Any) -> Any:
    """Return the key of the first probe whose substring is intact. Only it reports the pair."""
    difference = pair.item_length - pair.query_length
    for part in range(radius + 1):
        part_start, part_stop = _locate_part(pair.item_length, part, radius)
        first_shift, shift_stop = _compute_shift_range(difference, part, radius)
        for shift in range(select_max(first_shift, -part_start), shift_stop):
            if extend_match(pair, part_start + shift, -shift) >= part_stop + shift:
                return _encode_key(difference, part, shift)
    return -1
