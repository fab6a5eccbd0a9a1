"""A column's name says much about its content. The patterns here match names as `plain` spells them.

In a tuple of patterns, the better names come first.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from longtail.errors import InputError

_ID = "(?:ids?|key|code|no|nr|num|number|idx|index|uuid)"
_USERS = "user|customer|cust|client|member|visitor|reviewer|rater|account|person|profile|shopper|buyer|reader"
_USERS += "|listener|viewer|player|subscriber|student|critic|household"
_ITEMS = "item|product|prod|movie|film|book|anime|artist|song|track|album|article|game|video|show|series|joke"
_ITEMS += "|content|business|restaurant|recipe|course|app|post|place|hotel|beer|listing|stock|news|title"
_EVENTS = "event|rating|rated|review|order|purchase|invoice|transaction"
_COUNTED = "play|listen|view|click|purchase|visit|order|watch|download|interaction|event"

EMAIL = f"(?:{_USERS}|billing|contact)?email(?:address)?"
LASTING_USER = f"(?:{_USERS})(?:unique|master|global){_ID}|(?:unique|master|global)(?:{_USERS}){_ID}"
USER_ID = (f"user{_ID}", f"(?:{_USERS}){_ID}|uid")
USER_WORD = ("users?", f"(?:{_USERS})s?", f"(?:{_USERS})name|email", EMAIL, LASTING_USER)
USER = (*USER_ID, *USER_WORD)
SESSION_ID = f"(?:user)?session{_ID}?"
SESSION = ("(?:userpseudo|anonymous|distinct|cookie|fullvisitor)id", SESSION_ID)
ITEM_ID = (f"item{_ID}", f"(?:{_ITEMS}){_ID}|iid")
ITEM_CODE = (
    "items?",
    "isbn(?:1[03])?|(?:parent)?asin|(?:lineitem|variant|product|item)?skus?|ean|upc|gtin|plu|barcode",
)
ITEM_WORD = f"(?:{_ITEMS})(?:s|list)?"
ITEM = (*ITEM_ID, *ITEM_CODE, ITEM_WORD)
ITEM_NAME = (f"(?:{_ITEMS}|lineitem)(?:name|title)",)
SURE_ITEM = (*ITEM_ID, *ITEM_CODE, "products?", *ITEM_NAME)
ITEM_LIST = f"(?:{_ITEMS}|sku)(?:s|ids|list|codes)"
_NOT_ITEMS = "order|session|transaction|event|row|rating|review|invoice|store|category|pa|device|message|anon"
OTHER_ID = (rf"(?!{_NOT_ITEMS})\w{{2,}}id",)
TITLE = ("title", *ITEM_NAME, "name", "(?:primary|original|display)(?:title|name)|label")
RATING = f"(?:{_USERS}|{_ITEMS}|review|star|my|your|overall)?(?:ratings?|score|stars?)(?:value|given|\\d+)?"
RATING += "|overall|grade|rate"
LIKE = "(?:is)?(?:liked?|likes|thumbs?(?:up)?|vote|votedup|recommended|reaction)"
EVENT = "(?:event|action|behaviou?r|interaction|activity)(?:type|name)?"
QUANTITY = "(?:lineitem|line|item|product|order|sales|transaction|purchase)?(?:quantity|qty|units)"
QUANTITY += "(?:ordered|purchased|sold|bought)?"
COUNT = (
    f"(?:n|num|total)?(?:(?:{_COUNTED})(?:s|counts?|time)|counts?|cnt|{QUANTITY}|weight|frequency|freq)"
    "|(?:hours|minutes|seconds|ms|times)(?:played|watched)?|clicked|purchased|bought|viewed|watched|played"
    "|strength|confidence"
)
VAGUE_VALUE = "(?:event)?value|feedback|preference|pref"
VALUE = ("ratings?", RATING, LIKE, EVENT, COUNT, VAGUE_VALUE)
TIME = ("timestamps?(?:ms|s|utc)?", "ts|datetime|(?:unix|epoch)(?:review)?(?:time|timestamp)?(?:ms|s)?")
DATED = (f"(?:{_EVENTS})(?:timestamp|datetime|ts|at)", f"(?:{_EVENTS})(?:time|date|on)", "date|time")
OTHER_TIME = r".*(?:birth|release|signup|join|regist|publi|expir|ship|deliver).*"
_ANY_TIME = rf"(?!{OTHER_TIME})(?:\w*(?:timestamp|time|date|edat|edon)(?:ms|utc)?|when|day|dt|created|tdat)"
LIKELY_TIME = (*DATED, "created(?:at|on)?", _ANY_TIME)
DAY = f"(?:{_EVENTS}|sales?)?day{_ID}?"
DURATION = r"\w*(?:duration|length|elapsed|spent|(?:play|watch|run|dwell|wait|lead)time)\w*"
CLOCK = rf"(?!{DURATION})\w*(?:time|clock|hour)(?:ofday|utc|local)?"
ANY_ID = rf"\w*(?:{_ID}|ref|reference)"
_ORDERS = "order|invoice|transaction|trans|txn|basket|receipt|ticket|bill|sales?|checkout"
ORDER_ID = ("orderid", f"(?:sales|purchase|amazon|web)?(?:{_ORDERS})(?:{_ID}|ref|reference)|invoice|basket")
ORDER = (*ORDER_ID, f"name|{_ORDERS}")
"""A bare word such as `ticket`, or Shopify's `Name`, holds orders only if its shape says so."""
EVENT_ID = "(?:event|message|insert)(?:id|uuid)"
DESCRIPTION = "(?:item|product)?description"
EVENT_TITLE = (*ITEM_NAME, f"{DESCRIPTION}|title")
EVENT_KIND = "(?:transaction|txn|record|row|log)?(?:type|kind)|verb|operation"
KIND = f"{EVENT_KIND}|label|status"
LINE_TOTAL = "(?:line|item|row|net|gross|sales?)?(?:total|amount|revenue|sales|subtotal)(?:price|value)?"
_PRICED = "(?:lineitem|item|product|variant|sales?|selling|retail|list|regular)?"
PRICE = (f"{_PRICED}(?:unitprice|price(?:each|perunit))", "price", f"{_PRICED}price(?:usd|eur|gbp)?")
CATEGORY = (
    r"\w*(?:category|class|type|group|department|aisle|brand|genre|segment|region|occupation|colou?r|code)"
    r"(?:\d*|no|nr)|(?:sub)?cat\d*|dept|zip"
)
STOCK = (
    r"\w*(?:availab|stock|inventory|onhand|soldout|discontinued)\w*|(?:is)?active|quantity|qty|units(?:left)?"
)
RESPONDENT = "(?:your|full)?name|email(?:address)?"
TOTALS = ("total", "totals", "grand total")
"""A spreadsheet's last row may start with one of these."""
ROW_NUMBER = r"|index|unnamed0|indexlevel0|c0"
MEASURE = r"\w*(?:price|cost|amount|total|age|year|month|day|hour|discount|position)"
NOT_A_RATING = rf"{ROW_NUMBER}|{ANY_ID}|{MEASURE}"
ANY_ROLE = (*USER, *SESSION, *ITEM, *ITEM_NAME, *VALUE, *TIME, *DATED, *ORDER)
_NESTING = re.compile(r"\.(?=[\w$])")


@lru_cache(1 << 14)
def plain(name: str) -> str:
    """Return one spelling for `User_ID`, `userId`, `user.id` and `user id (text)`."""
    name = re.sub(r"\(.*\)|\[.*?\]|:(?:token|float)(?:_seq)?$", "", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]", "", name.casefold())


def is_named(name: str, *patterns: str) -> bool:
    """Return whether a name, or the end of a nested one such as `properties.sku`, matches a pattern."""
    ends = (name.split(".", depth)[-1] for depth in range(len(_NESTING.findall(name)) + 1))
    return any(re.fullmatch("|".join(patterns), plain(end)) for end in ends)


def has_named(row: Sequence[str], *patterns: str) -> bool:
    """Return whether a row that may be a header has such a name. A point in a cell of data is no nesting."""
    return any(is_named(plain(cell), *patterns) for cell in row)


def candidates(names: Sequence[str], patterns: Sequence[str], among: Sequence[int]) -> list[int]:
    """Return the columns that match the first pattern that any matches. Whole names are tried first."""
    for spell in (plain, str):
        for pattern in patterns:
            if found := [index for index in among if is_named(spell(names[index]), pattern)]:
                return found
    return []


def only(names: Sequence[str], found: Sequence[int], setting: str) -> int | None:
    if len(found) > 1:
        choices = " and ".join(repr(names[index]) for index in found[:5])
        raise InputError(
            f"the columns {choices} could each be meant; set {setting}={names[found[0]]!r} or another"
        )
    return found[0] if found else None


def position(names: Sequence[str], name: str, setting: str) -> int:
    """Return the position of the column that a setting names."""
    found = [index for index, other in enumerate(names) if other == name] or [
        index for index, other in enumerate(names) if plain(other) and plain(other) == plain(name)
    ]
    if (index := only(names, found, setting)) is None:
        raise InputError(f"{setting} names {name!r}, but the columns are {listed(names)}")
    return index


def listed(names: Sequence[str]) -> str:
    if not any(names):
        return f"{len(names)} without names"
    return ", ".join(repr(name[:40]) for name in names[:25]) + (", ..." if len(names) > 25 else "")
