"""Common nouns for a class of things, such as "bird", which suggest that a cell names a column.

In a table of text alone, only the meaning of ``Bird,Island`` tells it from ``Puffin,Skomer``. These
nouns are weaker evidence than the words of `header_vocabulary`, since a cell of data can be one.
"""

_NOUNS_BY_LANGUAGE = {
    "English": """
        abbreviation acronym action activity actor affiliation agency agent airline airport album
        alias animal app application article aspect asset assignee athlete attribute award bank
        beer beverage bird board book branch breed building business campaign candidate canonical
        caption car carrier case cause channel chapter character chemical child choice claim club
        collection command competition completion component composer compound concept condition
        contact context continent correct correction course crop cuisine currency dataset deity
        destination developer device diagnosis director disease dish domain drink drug duplicate
        editor effect element emoji emotion employer entry episode error event example expected
        explanation expression faculty family feature feedback film firm fish flavor flavour flower
        folder food format formula from fruit function game gene genus gloss goal grade habitat
        hashtag hobby holiday host hotel hypothesis idiom image incorrect indication industry
        ingredient institution instruction instrument intent island issue journal keyword lake
        league lemma library license licence line lyrics major make maker match material meal
        meaning medication medicine member method metric mineral misspelling module mood mountain
        movie museum nation nationality new nickname node noun object occupation office old option
        origin original package paper paragraph parameter parent park part participant party passage
        patient pattern pet phase phrase planet plant platform player plural poem post premise
        priority problem profession program project pronunciation property protein provider province
        publisher quote race reason recipe recipient reference relation reply request restaurant
        river room route school season section sector segment sender sentiment sequence series
        service shape shop show singer singular skill slug solution song sound speaker speciality
        specialty spelling sport stage statement step store student style subcategory symbol symptom
        synonym system table task taste taxon teacher theme to token tool track transcript treatment
        tree tweet typo university usage utterance value variant variety vegetable vehicle verb
        version village website wine winner work writer wrong
        arabic chinese danish dutch english finnish french german greek hindi italian japanese
        korean latin norwegian polish portuguese russian spanish swedish turkish
        de en es fr it ja nl pt ru zh abbr desc dst lang msg ref src tgt txt
        """,
    "German": """
        abteilung anschrift antwort art artikel autor baum bedeutung begriff bemerkung beruf
        beschreibung buch deutsch englisch erklärung familie farbe feld firma fluss frage frucht
        gattung gemeinde gericht geschlecht gruppe hauptstadt hersteller insel kategorie klasse
        kommentar kunde künstler lied lieferant marke modell notiz pflanze produkt rolle satz sorte
        spalte spieler sprache standort straße thema tier typ übersetzung verein vogel wohnort wort
        """,
    "French": """
        anglais arbre auteur capitale catégorie chanson commentaire commune couleur département
        entreprise espèce famille français genre groupe île joueur langue libellé lieu livre marque
        métier modèle mot oiseau plante produit région réponse société sujet texte traduction
        """,
    "Spanish and Portuguese": """
        árbol autor ave canción categoría categoria cidade cliente cor descrição descripción
        dirección empresa endereço equipo español especie espécie estado etiqueta familia frase
        fruta género grupo idioma ilha inglés isla jugador libro livro marca modelo pájaro palabra
        palavra pássaro pergunta planta pregunta producto produto profesión provincia resposta
        respuesta sobrenome texto tipo título traducción
        """,
    "Italian": """
        animale autore azienda colore comune descrizione domanda indirizzo isola lingua paese parola
        prodotto regione risposta specie testo titolo uccello
        """,
    "Dutch and Scandinavian": """
        achternaam antwoord dier eiland fågel fråga fugl kleur naam namn navn omschrijving ord
        plaats soort stad sted svar tekst vraag voornaam woonplaats woord
        """,
    "Polish and Russian": """
        imię kategoria kraj miasto nazwa nazwisko odpowiedź opis pytanie автор адрес вид вопрос
        животное категория компания метка описание остров ответ перевод птица слово страна текст
        тип товар фамилия
        """,
    "Chinese, Japanese and Korean": """
        タイトル カテゴリ テキスト ラベル 会社 作者 分類 動物 単語 国 地域 場所 島 意味 著者 英語
        日本語 説明 質問 回答 部署 都市 鳥 中文 产品 公司 国家 描述 文本 标签 标题 答案 类别 英文
        问题 국가 내용 답변 도시 분류 제목 질문 회사
        """,
}
_NOUNS = frozenset(" ".join(_NOUNS_BY_LANGUAGE.values()).split())


def is_column_noun(cell: str) -> bool:
    """Whether a cell is one of the nouns, in the singular or with a plural s."""
    word = cell.strip().lower()
    return word in _NOUNS or (len(word) > 3 and word.removesuffix("s") in _NOUNS)
