"""Compute a lesson's neighbour map on a background thread, so that no reply waits for it."""

import logging
import os
import sys
import threading
from collections.abc import Hashable

from nearkin.teach.clustering.neighbor_map import NeighborMap, compute_neighbor_map
from nearkin.web.protocol import Reply
from nearkin.web.snapshot import Snapshot

# A tenth of the usual share of a busy core. A higher value would starve the map on a busy machine.
NICENESS = 10


class NeighborMapWorker:
    """Holds the latest map, and runs at most one computation at a time."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._map: NeighborMap | None = None
        self._version = 0
        self._input_key: Hashable = None
        self._is_running = False
        self._error: str | None = None

    def poll_map(self, snapshot: Snapshot, known_version: int, may_start: bool) -> Reply:
        """Return the state at once. If idle and `may_start`, first start on the map of `snapshot`.

        The reply has "coordinates", axis-major, if the latest map is newer than `known_version`.
        """
        with self._lock:
            is_outdated = self._input_key != snapshot.outcome.input_key
            if may_start and is_outdated and not self._is_running:
                self._is_running, self._input_key = True, snapshot.outcome.input_key
                # A daemon thread, so that exiting never waits for t-SNE.
                threading.Thread(target=self._update_map, args=(snapshot,), daemon=True).start()
            reply = {"isRunning": self._is_running, "version": self._version, "error": self._error}
            if self._map is None or self._version == known_version:
                return reply
            return reply | {"coordinates": self._map.coordinates.T}

    def _update_map(self, snapshot: Snapshot) -> None:
        result, message = self._map, None
        try:
            initial = snapshot.outcome.map((0, 1))[: snapshot.previews.row_count]
            if sys.platform == "linux":  # Only there is niceness per thread.
                os.nice(max(NICENESS - os.nice(0), 0))
            result = compute_neighbor_map(snapshot.vectors, initial, self._map, niceness=NICENESS)
        except Exception as error:  # No caller can catch it on this thread.
            logging.getLogger(__name__).exception("the neighbour map failed")
            message = f"The neighbour map could not be computed: {error}"
        with self._lock:
            self._version += result is not self._map
            self._map, self._error, self._is_running = result, message, False
