"""The record-matching task: a pair's evidence, the quality estimate and the review queue."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal, override

import numpy as np

from nearkin.errors import InputError
from nearkin.tables.table import Table
from nearkin.teach.linkage.result import MatchResult
from nearkin.teach.matcher import Matcher
from nearkin.web.keyword_search import KeywordQuery
from nearkin.web.protocol import Command, HandlerTable, Index, Query, Reply
from nearkin.web.record_previews import RecordPreviews
from nearkin.web.task import AnswerHistory, PageTask

if TYPE_CHECKING:
    from nearkin.files.options import ReadOptions

ENTITIES_PER_PAGE = 10
RECORDS_PER_PAGE = 8
PROBABILITY_BIN_COUNT = 20


class GetEvidence(Query, tag="get_evidence"):
    a: Index
    b: Index


class GetSummary(Query, tag="get_summary"):
    """Ask for the counts, the quality estimate and the distribution of probabilities."""


class GetEntities(Query, tag="get_entities"):
    """Ask for a page of the review queue, of the entities with a record that contains `text`."""

    offset: Index = 0
    text: str = ""
    scope: Literal["all", "matched", "unmatched"] = "all"


class GetEntity(Query, tag="get_entity"):
    """Ask for one entity, with its records from `offset`, least sure first."""

    entity_id: Index
    offset: Index = 0


class SplitRecord(Command, tag="split_record"):
    row: Index


class JoinEntities(Command, tag="join_entities"):
    first_id: Index
    second_id: Index


class ConfirmEntity(Command, tag="confirm_entity"):
    entity_id: Index


class LinkagePageTask(PageTask[Matcher]):
    name = "linkage"
    previews: RecordPreviews

    @property
    @override
    def table(self) -> Table:
        is_current = self.previews.dataset is self.session.result.dataset
        return self.previews.table if is_current else Table({})

    @override
    def create_previews(self) -> RecordPreviews:
        return RecordPreviews(self.session.result.dataset)

    @override
    def describe_dataset(self) -> Reply:
        path, dataset = self.session.path, self.previews.dataset
        return {
            "tableNames": self.previews.table_names,
            "fields": [
                {
                    "columns": spec.columns,
                    "type": spec.type.value,
                    "meanLength": float(
                        field.key_lengths @ field.counts / max(field.counts.sum(), 1)
                    ),
                }
                for spec, field in zip(dataset.fields, dataset.records.fields, strict=True)
            ],
            "applyCommand": "matcher.match_records(new_rows)"
            if path is None
            else f"nearkin export {shlex.quote(str(path))} --apply NEW.csv",
        }

    @override
    def get_status(self) -> Reply:
        result = self.session.result
        pair = result.fit.question
        return {
            "revision": result.revision,
            "stepCount": result.fit.step_count,
            "question": pair and self.previews.get_record_items(pair),
            "evidence": pair and _describe_evidence(result, *pair),
            "unusedColumns": [],
        }

    @override
    def get_history(self) -> AnswerHistory:
        fit, page_ids = self.session.result.fit, self.previews.page_ids
        answers = {
            answer.id: replace(answer, a=int(page_ids[answer.a]), b=int(page_ids[answer.b]))
            for answer in fit.answers
        }
        conflicts = [[answers[key] for key in ids] for ids in fit.resolution.find_conflicts()]
        return AnswerHistory(list(answers.values()), conflicts, fit.resolution.overruled_ids)

    @override
    def store_answer(self, a: int, b: int, verdict: str) -> None:
        a, b = self._resolve_pair(a, b)
        self.session.answer(a, b - self.previews.dataset.second_offset, verdict)

    @override
    def create_export_table(
        self, view: int | None, rows: Table | None = None, form: str | None = None
    ) -> Table:
        from nearkin.files.match_export import build_match_table, build_new_rows_table

        result = self.session.result
        return (
            build_match_table(result, form) if rows is None else build_new_rows_table(result, rows)
        )

    @override
    def get_read_options(self, path: Path, given: ReadOptions) -> ReadOptions:
        expected = tuple(self.previews.dataset.list_used_columns(-1))
        return super().get_read_options(path, replace(given, expected=expected))

    @override
    def get_handlers(self) -> HandlerTable:
        return {
            GetEvidence: self._get_evidence,
            GetSummary: self._get_summary,
            GetEntities: self._get_entities,
            GetEntity: self._get_entity,
            SplitRecord: self._split_record,
            JoinEntities: lambda m: self.session.join_entities(m.first_id, m.second_id),
            ConfirmEntity: lambda message: self.session.confirm_entity(message.entity_id),
        }

    def _resolve_pair(self, a: int, b: int) -> tuple[int, int]:
        """Return two page ids as ascending rows of the dataset."""
        a, b = sorted(self.previews.rows[self.previews.validate_ids([a, b])].tolist())
        offset = self.previews.dataset.second_offset
        if offset and not a < offset <= b:
            raise InputError("both records are from one table; pick one from each")
        return a, b

    def _get_evidence(self, message: GetEvidence) -> Reply:
        pair = self._resolve_pair(message.a, message.b)
        return {"evidence": _describe_evidence(self.session.result, *pair)}

    def _get_summary(self, _: GetSummary) -> Reply:
        result = self.session.result
        entities, quality = result.fit.entities, result.fit.quality
        counts, _edges = np.histogram(entities.probabilities, PROBABILITY_BIN_COUNT, (0, 1))
        return {
            "revision": result.revision,
            "entityCount": entities.count,
            "matchedEntityCount": int(np.count_nonzero(entities.sizes > 1)),
            "pairCount": entities.pair_count,
            "linkType": result.link_type if result.dataset.second_offset else None,
            "precision": [quality.precision, *quality.precision_interval],
            "recall": [quality.recall, *quality.recall_interval],
            "canStop": quality.can_stop,
            "probabilityCounts": counts.tolist(),
        }

    def _get_entities(self, message: GetEntities) -> Reply:
        result = self.session.result
        entities = result.fit.entities
        labels = entities.review_order
        if message.scope != "all":
            labels = labels[(entities.sizes[labels] > 1) == (message.scope == "matched")]
        if message.text.strip():
            hits = self.previews.keyword_index.find_rows(KeywordQuery(message.text, False))
            labels = labels[np.isin(labels, entities.labels[self.previews.rows[hits]])]
        last_offset = max(len(labels) - 1, 0) // ENTITIES_PER_PAGE * ENTITIES_PER_PAGE
        offset = message.offset if message.offset < len(labels) else last_offset
        page = labels[offset : offset + ENTITIES_PER_PAGE].tolist()
        return {
            "revision": result.revision,
            "offset": offset,
            "pageSize": ENTITIES_PER_PAGE,
            "total": len(labels),
            "entities": [self._describe_entity(result, label, 0) for label in page],
        }

    def _get_entity(self, message: GetEntity) -> Reply:
        result = self.session.result
        label = result.fit.entities.labels[result.get_members(message.entity_id)[0]]
        return {"entity": self._describe_entity(result, label, message.offset)}

    def _describe_entity(self, result: MatchResult, label: int, offset: int) -> Reply:
        entities = result.fit.entities
        rows = entities.get_members(label)
        confidences = entities.confidences[rows]
        shown = np.argsort(confidences.round(4), kind="stable")[offset : offset + RECORDS_PER_PAGE]
        items = self.previews.get_record_items(rows[shown].tolist())
        description = {
            "id": int(result.ids_by_label[label]),
            "size": len(rows),
            "confidence": float(confidences.min()),
            "isConfirmed": entities.is_confirmed(label),
            "offset": offset,
            "pageSize": RECORDS_PER_PAGE,
            "records": [
                item | {"confidence": confidence}
                for item, confidence in zip(items, confidences[shown].tolist(), strict=True)
            ],
            "competitor": None,
        }
        if competitor := entities.find_competitor(label):
            competitor_label = entities.labels[competitor.other_row]
            description["competitor"] = {
                "entityId": int(result.ids_by_label[competitor_label]),
                "size": int(entities.sizes[competitor_label]),
                "probability": competitor.probability,
                "ownId": int(self.previews.page_ids[competitor.own_row]),
                "ownLabel": self.previews.get_label(self.previews.page_ids[competitor.own_row]),
                "item": self.previews.get_record_items([competitor.other_row])[0],
            }
        return description

    def _split_record(self, message: SplitRecord) -> None:
        row = int(self.previews.rows[self.previews.validate_ids([message.row])[0]])
        self.session.split_record(*self.previews.locate_row(row))


def _describe_evidence(result: MatchResult, a: int, b: int) -> Reply:
    evidence = result.explain_pair(a, b)
    return {
        "probability": evidence.probability,
        "base": evidence.base_evidence,
        "fields": evidence.field_evidence.tolist(),
        "record": evidence.record_evidence,
        "competitors": evidence.competitor_evidence,
    }
