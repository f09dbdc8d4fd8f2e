"""Recognise the words of column names, units and notes, as evidence of where a table starts."""

import re

from nearkin.tables.units import is_unit

_ITEM_HEADING = re.compile(
    r"(?:\w+_|\w+ ?(?=name))?"
    r"(?:name|text|title|word|label|item|query|value|id|string|sentence|description|comment"
    r"|message|address|email|city|company|product|customer|question|term|smiles|url)s?"
    r"|名前|氏名|名称",
    re.IGNORECASE,
)
# Common in column names. Alone in a one-column file, any of them could be an item too.
_HEADING_WORDS = frozenset(
    """
    abstract account age amount answer area artist author body brand capital category class client
    code color colour column content count country county created date day definition department
    division district doc document dob employee end entity field file first gender genre given
    group headline height high index input job key kind language last lat latitude left length
    level link location lon longitude low manufacturer model month note number order organisation
    organization output owner page path person phone place position postcode price prompt quantity
    rating record region response result review right role row sample score sex site size sku
    source species start state station status street subject summary supplier surname tag target
    team ticket time topic total town translation type unit user variable vendor venue weight
    year zip adresse apellido bezeichnung ciudad città cognome datum fecha land nachname nom nombre
    nome ort pays país plz prénom stadt strasse titel titre titulo vorname ville
    einheit unidad unité 単位
    住所 会社名 商品名 品名 日付 番号 種類 都道府県
    内容 本文 姓名 城市 地址 이름 주소 имя город название
    """.split()  # noqa: SIM905
)
_SURNAMES = {"Brand", "Day", "Field", "Fields", "Key", "Link", "Low", "Page", "Price", "Street"}
_PLACEHOLDER_NAME = re.compile(
    r"[a-cx-z]|(?:col|column|field|var|unnamed:?)[ _]?\d+", re.IGNORECASE
)
_UNIT_PHRASE = re.compile(r"\(.*\)|\[.*\]|[%$€£¥]|(?:in|per) .+", re.IGNORECASE)
# A number with a qualifier or a unit: <0.5, ~3, 12 kg, 1-2.
_QUALIFIED_NUMBER = re.compile(
    r"(?:[<>≤≥~≈±]=?|ca\.?|approx\.?)? ?[-+−]?[.,]?\d[\d.,\s+*–-]*\S{0,5}"
)
_NOTE = re.compile(
    r"(?:(?:data )?sources?|notes?|footnotes?|n\.?b\.?|legend|copyright|licen[cs]e|disclaimer"
    r"|(?:last )?updated|(?:generated|exported|downloaded|retrieved|created|printed)(?: \w+)?"
    r"|quellen?|anmerkung(?:en)?|hinweise?|stand|fuentes?|fonte|notas?|bron|出典|出所|資料|注|備考)"
    r" ?\d? ?[:：)）]|©|\(\d+ rows?\b",
    re.IGNORECASE,
)


def is_item_heading(cell: str) -> bool:
    """Whether a cell names a column of items so plainly that it is no item, as "name" does."""
    return _ITEM_HEADING.fullmatch(cell.strip()) is not None


def is_heading(cell: str) -> bool:
    """Whether a cell consists of a word that is common in column names, or ends in _word."""
    word = cell.strip().lower().rpartition("_")[2]
    return is_item_heading(cell) or _is_heading_word(word)


def ends_in_surname(cell: str) -> bool:
    """Whether the last word is a common surname as well as a heading word, as in "Tom Price"."""
    return cell.strip().rpartition(" ")[2] in _SURNAMES


def are_placeholder_names(cells: list[str]) -> bool:
    """Whether a whole row has names such as x, y or Q1, Q2, which singly are no evidence."""
    names = [cell.strip() for cell in cells]
    if len(names) < 2:
        return False
    prefix = names[0].removesuffix("1")
    is_numbered = names == [f"{prefix}{number}" for number in range(1, len(names) + 1)]
    return (is_numbered and prefix.isalpha()) or all(map(_PLACEHOLDER_NAME.fullmatch, names))


def contains_heading_word(cell: str) -> bool:
    """Whether a short cell has such a word anywhere, as "Home town" has, but "Mexico City" too."""
    words = re.findall(r"[^\W_\d]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell).lower())
    return is_heading(cell) or (len(words) <= 4 and any(map(_is_heading_word, words)))


def is_unit_label(cell: str) -> bool:
    return is_unit(cell.strip()) or _UNIT_PHRASE.fullmatch(cell.strip()) is not None


def is_qualified_number(cell: str) -> bool:
    return _QUALIFIED_NUMBER.fullmatch(cell.strip()) is not None


def is_note(cell: str) -> bool:
    """Whether a cell starts as a note does: "Source: …"."""
    return _NOTE.match(cell.strip()) is not None


def _is_heading_word(word: str) -> bool:
    return (
        word in _HEADING_WORDS or word.removesuffix("s") in _HEADING_WORDS or is_item_heading(word)
    )
