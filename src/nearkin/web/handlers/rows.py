"""Messages that read the rows themselves, which every task shares."""

from nearkin.errors import InputError
from nearkin.web.column_colors import encode_column_colors
from nearkin.web.keyword_search import KeywordQuery
from nearkin.web.protocol import Index, Query, Reply
from nearkin.web.task import PageTask, SharedHandlerTable

# Items in one reply. The page requests far fewer, and each may include an image.
MAX_PREVIEW_COUNT = 200


class GetItems(Query, tag="get_items"):
    """Ask for previews. With `keywords`, each has "excerpts" of the cells that match them."""

    ids: list[Index]
    keywords: str = ""
    matches_inside_words: bool = False


class GetColumnColors(Query, tag="get_column_colors"):
    column_index: Index


class SearchKeywords(Query, tag="search_keywords"):
    """Ask for the ids of all hits, and for how many rows match only inside words."""

    text: str
    matches_inside_words: bool = False


def get_items(task: PageTask, message: GetItems) -> Reply:
    if len(message.ids) > MAX_PREVIEW_COUNT:
        raise InputError(f"ids may hold at most {MAX_PREVIEW_COUNT} rows, not {len(message.ids)}")
    items = task.previews.get_items(message.ids)
    if message.keywords:
        query, table = (
            KeywordQuery(message.keywords, message.matches_inside_words),
            task.previews.displayed,
        )
        columns = [table.get_strings(name, message.ids) for name in table.names]  # Untruncated.
        for index, item in enumerate(items):
            item["excerpts"] = [
                {"columnIndex": column_index, "parts": parts}
                for column_index, cells in enumerate(columns)
                if (parts := query.create_excerpt(cells[index]))
            ]
    return {"items": items}


def get_column_colors(task: PageTask, message: GetColumnColors) -> Reply:
    return encode_column_colors(task.previews, message.column_index)


def search_keywords(task: PageTask, message: SearchKeywords) -> Reply:
    index, row_count = task.previews.keyword_index, task.previews.row_count
    at_starts, anywhere = (
        index.find_rows(KeywordQuery(message.text, flag)) for flag in (False, True)
    )
    at_starts, anywhere = at_starts[at_starts < row_count], anywhere[anywhere < row_count]
    return {
        "ids": anywhere if message.matches_inside_words else at_starts,
        "innerMatchCount": len(anywhere) - len(at_starts),
    }


HANDLERS: SharedHandlerTable = {
    GetItems: get_items,
    GetColumnColors: get_column_colors,
    SearchKeywords: search_keywords,
}
