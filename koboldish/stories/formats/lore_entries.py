"""One lore entry, as each program spells it."""

from collections.abc import Callable
from dataclasses import dataclass

from koboldish.stories.documents import MAX_ORDER, Entry, Json, Logic, Position
from koboldish.stories.formats import loose

_POSITIONS, _LOGICS = list(Position), list(Logic)

# A card's book keeps SillyTavern's fields in `extensions`, some of them under another name.
_CARD_FIELDS = {
    "key": "keys",
    "keysecondary": "secondary_keys",
    "order": "insertion_order",
    **{name: name for name in ("content", "comment", "constant", "selective")},
}
_CARD_EXTENSIONS = {
    "scanDepth": "scan_depth",
    "caseSensitive": "case_sensitive",
    "matchWholeWords": "match_whole_words",
    "excludeRecursion": "exclude_recursion",
    "preventRecursion": "prevent_recursion",
    "delayUntilRecursion": "delay_until_recursion",
    "groupOverride": "group_override",
    "groupWeight": "group_weight",
    "ignoreBudget": "ignore_budget",
    "outletName": "outlet_name",
    **{name: name for name in ("position", "depth", "role", "probability", "useProbability")},
    **{name: name for name in ("selectiveLogic", "group", "sticky", "cooldown", "delay")},
}
KOBOLD_SCAN_DEPTH = 100  # in effect the whole context, which is what Kobold Lite scans


def _read_sillytavern(raw: Json) -> Entry:
    get = raw.get
    order, depth, chance = map(loose.number, (get("order"), get("scanDepth"), get("probability")))
    if chance is None or not loose.flag(get("useProbability"), True):
        chance = 100
    return Entry(
        name=loose.text(get("comment")),
        keys=loose.words(get("key")),
        secondary_keys=loose.words(get("keysecondary")) * loose.flag(get("selective"), True),
        logic=_LOGICS[loose.count(get("selectiveLogic"), 0, len(_LOGICS) - 1)],
        content=loose.text(get("content")),
        enabled=not loose.flag(get("disable")),
        constant=loose.flag(get("constant")),
        order=100 if order is None else min(max(order, -MAX_ORDER), MAX_ORDER),
        position=_POSITIONS[loose.count(get("position"), 0, len(_POSITIONS) - 1)],
        depth=loose.count(get("depth"), 4),
        role=loose.role(get("role")),
        outlet=loose.text(get("outletName")),
        probability=min(max(chance, 0), 100),
        scan_depth=None if depth is None else loose.count(depth, 0),
        case_sensitive=loose.optional_flag(get("caseSensitive")),
        whole_words=loose.optional_flag(get("matchWholeWords")),
        exclude_recursion=loose.flag(get("excludeRecursion")),
        prevent_recursion=loose.flag(get("preventRecursion")),
        delay_until_recursion=loose.count(get("delayUntilRecursion"), 0),
        group=loose.text(get("group")),
        group_override=loose.flag(get("groupOverride")),
        group_weight=loose.count(get("groupWeight"), 100),
        sticky=loose.count(get("sticky"), 0),
        cooldown=loose.count(get("cooldown"), 0),
        delay=loose.count(get("delay"), 0),
        ignore_budget=loose.flag(get("ignoreBudget")),
    )


def _write_sillytavern(entry: Entry, raw: Json) -> Json:
    secondary, logic = entry.secondary_keys, entry.logic
    if entry.anti_keys and not secondary:
        secondary, logic = entry.anti_keys, Logic.NONE
    return raw | {
        "comment": entry.name,
        "key": entry.keys,
        "keysecondary": secondary,
        "selective": True,
        "selectiveLogic": _LOGICS.index(logic),
        "content": entry.content,
        "disable": not entry.enabled,
        "constant": entry.constant,
        "order": int(entry.order) if entry.order == int(entry.order) else entry.order,
        "position": _POSITIONS.index(entry.position),
        "depth": entry.depth,
        "role": loose.ROLES.index(entry.role),
        "outletName": entry.outlet,
        "probability": entry.probability,
        "useProbability": True,
        "scanDepth": entry.scan_depth,
        "caseSensitive": entry.case_sensitive,
        "matchWholeWords": entry.whole_words,
        "excludeRecursion": entry.exclude_recursion,
        "preventRecursion": entry.prevent_recursion,
        "delayUntilRecursion": entry.delay_until_recursion or False,
        "group": entry.group,
        "groupOverride": entry.group_override,
        "groupWeight": entry.group_weight,
        "sticky": entry.sticky,
        "cooldown": entry.cooldown,
        "delay": entry.delay,
        "ignoreBudget": entry.ignore_budget,
    }


def _read_card(raw: Json) -> Entry:
    extensions = loose.mapping(raw.get("extensions"))
    view = {name: raw.get(theirs) for name, theirs in _CARD_FIELDS.items()}
    view |= {name: extensions.get(theirs) for name, theirs in _CARD_EXTENSIONS.items()}
    view["comment"] = loose.first(raw, "comment", "name")
    view["disable"] = not loose.flag(raw.get("enabled"), True)
    view["selective"] = loose.flag(raw.get("selective"))
    if view["caseSensitive"] is None:
        view["caseSensitive"] = raw.get("case_sensitive")
    if view["position"] is not None:
        return _read_sillytavern(view)  # it writes `use_regex` on every entry, and never reads it

    entry = _read_sillytavern(view | {"position": raw.get("position") != "before_char"})
    if loose.flag(raw.get("use_regex")):
        flags = "" if entry.case_sensitive else "i"
        entry.keys = [key if key.startswith("/") else f"/{key}/{flags}" for key in entry.keys]
        entry.constant, entry.secondary_keys = False, []
    return entry


def _write_card(entry: Entry, raw: Json) -> Json:
    view = _write_sillytavern(entry, {})
    extensions = {theirs: view[name] for name, theirs in _CARD_EXTENSIONS.items()}
    return {
        "use_regex": False,
        **raw,
        **{theirs: view[name] for name, theirs in _CARD_FIELDS.items()},
        **({"case_sensitive": entry.case_sensitive} if "case_sensitive" in raw else {}),
        "enabled": entry.enabled,
        "position": "before_char" if view["position"] == 0 else "after_char",
        "extensions": loose.mapping(raw.get("extensions")) | extensions,
    }


def _read_kobold(raw: Json) -> Entry:
    selective = loose.flag(raw.get("selective"))
    return Entry(
        name=loose.text(loose.first(raw, "comment", "title")),
        keys=loose.words(raw.get("key")),
        secondary_keys=loose.words(raw.get("keysecondary")) * selective,
        anti_keys=loose.words(raw.get("keyanti")) * selective,
        content=loose.text(raw.get("content")),
        enabled=not loose.flag(raw.get("widisabled")),
        constant=loose.flag(raw.get("constant")),
        position=Position.AFTER_CHARACTER,
        probability=loose.count(raw.get("probability"), 0, 100) or 100,
        scan_depth=KOBOLD_SCAN_DEPTH,
        whole_words=False,
        exclude_recursion=True,
        prevent_recursion=True,
    )


def _write_kobold(entry: Entry, raw: Json) -> Json:
    blocking = entry.logic is Logic.NONE
    return {
        "folder": None,
        **raw,
        "key": ", ".join(entry.keys),
        "keysecondary": ", ".join(entry.secondary_keys * (not blocking)),
        "keyanti": ", ".join(entry.anti_keys + entry.secondary_keys * blocking),
        "content": entry.content,
        "comment": entry.name,
        "selective": bool(entry.secondary_keys or entry.anti_keys),
        "constant": entry.constant,
        "probability": entry.probability,
        "widisabled": not (entry.enabled and entry.probability),
    }


def _read_other(raw: Json) -> Entry:
    """NovelAI, Agnai and Risu."""
    return Entry(
        name=loose.text(loose.first(raw, "displayName", "name", "comment")),
        keys=loose.words(loose.first(raw, "keys", "keywords", "key")),
        content=loose.text(loose.first(raw, "text", "entry", "content")),
        enabled=loose.flag(raw.get("enabled"), True),
        constant=loose.flag(loose.first(raw, "forceActivation", "alwaysActive")),
    )


@dataclass(frozen=True)
class Dialect:
    name: str  # stored with the source
    read: Callable[[Json], Entry]
    write: Callable[[Entry, Json], Json]  # over what the imported entry held
    known: frozenset[str]


SILLYTAVERN = Dialect(
    "sillytavern_book",
    _read_sillytavern,
    _write_sillytavern,
    frozenset({*_write_sillytavern(Entry(), {}), "uid", "displayIndex", "addMemo"}),
)
CARD = Dialect(
    "card_book",
    _read_card,
    _write_card,
    frozenset({*_write_card(Entry(), {}), "id", "name", "case_sensitive"}),
)
KNOWN_CARD_EXTENSIONS = frozenset({*_CARD_EXTENSIONS.values(), "display_index"})
KOBOLD = Dialect(
    "kobold_book",
    _read_kobold,
    _write_kobold,
    frozenset({*_write_kobold(Entry(), {}), "title", "uid"}),
)
OTHER = Dialect(
    "other_book",
    _read_other,
    _write_sillytavern,
    frozenset({"displayName", "name", "comment", "keys", "keywords", "key", "text", "entry"})
    | {"content", "enabled", "forceActivation", "alwaysActive"},
)
DIALECTS = {dialect.name: dialect for dialect in (SILLYTAVERN, CARD, KOBOLD, OTHER)}
