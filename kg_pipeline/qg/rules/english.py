"""English word lists and morphology for the rule-based templates."""

PREPOSITIONS = frozenset(
    "about across after against along among around as at before between by during for from in into near of off on "  # noqa: SIM905
    "onto out over through to under upon with within".split()
)
ARTICLES = frozenset(("a", "an", "the"))
AUXILIARIES = frozenset("'s am are be been being can could did do does had has have is was were would".split())  # noqa: SIM905
FUNCTION_WORDS = (
    PREPOSITIONS
    | ARTICLES
    | AUXILIARIES
    | frozenset(
        "and any example give he her here his how it its kind list me name one or she some someone something sort "  # noqa: SIM905
        "that their there these they this type what whats when where which who whom whose you".split()
    )
)

# Verbs that occur in relation names. Morphology alone cannot distinguish the verb `borders` from the noun `genres`.
INTRANSITIVE_VERBS = frozenset(
    "act appear apply arrive belong collaborate come compete consist contribute depend die flow go graduate happen "  # noqa: SIM905
    "interact lie live move occur originate participate perform play refer rely reside result run serve specialise "
    "specialize star study suffer work".split()
)
TRANSITIVE_VERBS = frozenset(
    "absorb accept acquire activate adjoin administer admire advise affect allow analyze assess associate attend "  # noqa: SIM905
    "attract author become bind block border bring build buy call carry cause choose cite collect complicate "
    "compose connect consume contain control cover create cross define deliver depict derive describe design "
    "destroy detect develop diagnose direct discover dislike disrupt distribute earn eat edit emit employ enable "
    "entail evaluate exhibit export extend follow found give govern grow handle hate hire hold host implement imply "
    "import improve include indicate induce influence inhabit inherit inhibit inspire interconnect invent involve "
    "join know lead like link love maintain make manage manufacture marry measure meet mention need neighbor "
    "neighbour obtain offer operate oppose own paint pollinate practice precede prefer prescribe prevent produce "
    "protect provide publish read receive record reduce regulate relieve remove replace report represent require "
    "resemble sell send share sing speak succeed supervise supply support surround take teach transmit treat use "
    "visit wear win write".split()
)
_IRREGULAR_PAST_LEMMAS = dict(
    pair.split(":")
    for pair in "bought:buy built:build came:come held:hold knew:know led:lead made:make ran:run sang:sing "  # noqa: SIM905
    "sold:sell spoke:speak taught:teach went:go won:win wrote:write".split()
)
_IRREGULAR_PARTICIPLES = frozenset(
    "born bought built drawn found given held known led made shown sold spoken sung taken taught won written".split()  # noqa: SIM905
)

MODALS = frozenset(("can", "may", "might", "must", "should", "will"))
_VERB_SUFFIXES = ("erates", "ifies", "ulates", "vates", "ylates", "alizes", "anizes", "ilizes", "olizes")

# Words that select the question word `who` or `where`.
PERSON_NOUNS = frozenset(
    "actor architect artist author brother child composer creator daughter director editor father founder human "  # noqa: SIM905
    "husband inventor leader manager mother parent person player president producer sibling sister son spouse wife "
    "writer".split()
)
PERSON_AGENT_VERBS = frozenset(
    "authored composed created designed directed discovered edited founded invented led managed married painted "  # noqa: SIM905
    "performed played sung written".split()
)
PERSON_SUBJECT_VERBS = frozenset("acted born buried died educated graduated lived lives married starred works".split())  # noqa: SIM905
INTERPERSONAL_VERBS = frozenset(("dated", "knows", "married", "reports", "supervises"))
LOCATIVE_VERBS = frozenset("based born buried died educated filmed headquartered lived lives located situated".split())  # noqa: SIM905

_STEM_SUFFIXES = ("ies", "ers", "ors", "ing", "es", "ed", "er", "or", "s", "e", "y")
_MIN_STEM_LENGTH = 3


def stem_word(word: str) -> str:
    """Strip one suffix, so that `directed` matches `director` and `cities` matches `city`.

    Args:
        word: A lower-case word.

    Returns:
        The stem, which need not be a word.
    """
    for suffix in _STEM_SUFFIXES:
        if word.endswith(suffix) and len(word) - len(suffix) >= _MIN_STEM_LENGTH:
            return word.removesuffix(suffix)
    return word


def is_plural(noun: str) -> bool:
    """Guess the number of a noun from its form.

    Args:
        noun: A lower-case noun.

    Returns:
        True for a plural.
    """
    return noun in ("children", "people") or (noun.endswith("s") and not noun.endswith(("ss", "us", "is", "series")))


def is_participle(word: str) -> bool:
    """Guess from its form whether a word is a past participle.

    Args:
        word: A lower-case word.

    Returns:
        True for a listed irregular participle or a regular `-ed` form.
    """
    is_regular = len(word) > _MIN_STEM_LENGTH and word.endswith("ed") and not word.endswith("eed")
    return is_regular or word in _IRREGULAR_PARTICIPLES


def analyze_verb(word: str) -> tuple[str | None, str | None]:
    """Split a finite verb for do-support.

    Args:
        word: A lower-case word, such as `borders`.

    Returns:
        The auxiliary and the lemma, such as `does` and `border`. The lemma of an unlisted past form is None, and
        both are None if `word` is not recognized as a verb.
    """
    if word in _IRREGULAR_PAST_LEMMAS:
        return "did", _IRREGULAR_PAST_LEMMAS[word]
    lemma_candidates = [word[:-1], word[:-2], word[:-3] + "y"]  # as for `uses`, `crosses` and `carries`
    if word.endswith("ed"):
        lemma = _find_listed_verb([*lemma_candidates, word[:-3]])  # the last as for `starred`
        if lemma or is_participle(word):
            return "did", lemma
    elif word.endswith("s"):
        lemma = _find_listed_verb(lemma_candidates)
        if not lemma and word.endswith(_VERB_SUFFIXES):
            lemma = word.replace("ifies", "ifys").removesuffix("s")
        if lemma:
            return "does", lemma
    return None, None


def _find_listed_verb(candidates: list[str]) -> str | None:
    return next((word for word in candidates if word in TRANSITIVE_VERBS or word in INTRANSITIVE_VERBS), None)
