"""Question templates derived by rule from a relation's name, for relations without training examples.

Each `_build_*_patterns` function handles one syntactic form of name. `wh_phrase` is the phrase that stands for the
answer: `what`, `who`, or `which` and a type. `<e>` is the topic placeholder.
"""

import re
from typing import NamedTuple

from kg_pipeline.qg.rules import english
from kg_pipeline.questions.mentions import Tokens
from kg_pipeline.utils.text import HAN_CHARACTER

_BE_FORMS = ("are", "be", "been", "is", "was", "were")
_HAVE_FORMS = ("has", "have", "had")
_LEADING_AUXILIARIES = english.MODALS.union(_BE_FORMS, _HAVE_FORMS)
_NOUNS_WITHOUT_ARTICLE = ("part",)
_RELATIONAL_NOUNS = ("capital", "instance", "member", "part")
_WH_ADVERBS = {"place": "where", "location": "where", "date": "when", "year": "when", "first": "when", "last": "when"}


class _Patterns(NamedTuple):
    """Space-separated templates that ask for the tail and for the head of a relation, best first."""

    tail: list[str]
    head: list[str]


def build_rule_templates(
    name: Tokens, inverse: bool, answer_type: Tokens = (), has_date_tails: bool = False
) -> list[Tokens]:
    """Derive question templates for one direction of a relation.

    Args:
        name: The relation's name, as at least one lower-case word.
        inverse: Whether the questions ask for the head instead of the tail.
        answer_type: The type that the answers share, if any.
        has_date_tails: Whether the relation's tails are years or dates.

    Returns:
        Distinct templates, best first. Each has exactly one topic placeholder.
    """
    wh_phrase = "what"
    if answer_type[-1:] in (("person",), ("human",)) or name[0] in english.INTERPERSONAL_VERBS:
        wh_phrase = "who"
    elif answer_type and set(answer_type).isdisjoint(name):
        wh_phrase = " ".join(("which", *answer_type))
    event_patterns = _build_event_patterns(name, wh_phrase) if has_date_tails else None
    patterns = event_patterns or _build_patterns(name, wh_phrase)
    texts = patterns.head if inverse else patterns.tail
    return list(dict.fromkeys(tuple(text.split()) for text in texts))


def _build_patterns(name: Tokens, wh_phrase: str) -> _Patterns:
    """Dispatch on the syntactic form of `name`."""
    if all(map(HAN_CHARACTER.match, name)):
        phrase = " ".join(name)
        return _Patterns([f"<e> 的 {phrase} 是 什 么", f"什 么 是 <e> 的 {phrase}"], [f"什 么 的 {phrase} 是 <e>"])
    if name in (("isa",), ("is", "a"), ("is", "an")):
        name = ("kind", "of")
    name, auxiliary = _strip_auxiliaries(name)
    has_copula = auxiliary in _BE_FORMS
    if auxiliary in english.MODALS:
        phrase = " ".join(name)
        head_patterns = _build_subject_questions(f"{auxiliary} {phrase}", wh_phrase)
        return _Patterns([f"{wh_phrase} {auxiliary} <e> {phrase}"], head_patterns)
    if auxiliary in _HAVE_FORMS and not english.is_participle(name[0]):
        return _build_noun_patterns(name, wh_phrase)
    if "this" in name[1:-1] or (name[-1] == "here" and len(name) > 1):
        return _build_deictic_patterns(name)
    if name[-1] in english.PREPOSITIONS or len(name) == 1:
        return _build_clause_patterns(name, wh_phrase, has_copula)
    if name[0] in english.PREPOSITIONS:
        return _build_prepositional_patterns(name, wh_phrase)
    if name[1] in english.PREPOSITIONS and (english.is_participle(name[0]) or name[0] in _RELATIONAL_NOUNS):
        return _build_typed_clause_patterns(name, wh_phrase, has_copula)
    if english.is_participle(name[-1]):
        return _build_reduced_relative_patterns(name, wh_phrase)
    return _build_noun_patterns(name, wh_phrase)


def _strip_auxiliaries(name: Tokens) -> tuple[Tokens, str | None]:
    """Return the rest of the name and the last auxiliary: `cited by` and `been` for `has been cited by`."""
    auxiliary = None
    while len(name) > 1 and name[0] in _LEADING_AUXILIARIES:
        auxiliary = name[0]
        name = name[1:]
    return name, auxiliary


def _build_clause_patterns(name: Tokens, wh_phrase: str, has_copula: bool) -> _Patterns:
    """Handle one word, or several that end in a preposition."""
    has_preposition = name[-1] in english.PREPOSITIONS
    verb_index = 1 if name[0] == "co" and len(name) > 1 else 0  # as in `co occurs with`
    auxiliary, lemma = english.analyze_verb(name[verb_index])
    is_intransitive = lemma in english.INTRANSITIVE_VERBS
    is_passive = has_copula or name[-1] == "by" or (has_preposition and auxiliary == "did" and not is_intransitive)
    if auxiliary and not is_passive and (name[-1] != "of" or is_intransitive):
        inverted_clause = " ".join((auxiliary, "<e>", *name[:verb_index], lemma)) if lemma else None
        return _build_verb_patterns(name, inverted_clause, name[verb_index + 1 :], wh_phrase)
    return _build_copular_patterns(name, wh_phrase) if has_preposition else _build_noun_patterns(name, wh_phrase)


def _build_typed_clause_patterns(name: Tokens, wh_phrase: str, has_copula: bool) -> _Patterns:
    """Handle a clause followed by the tail's type: `located in time zone`, `located in or next to body of water`."""
    noun_start = 2  # after the first word and its preposition
    is_coordinated = name[noun_start] in ("or", "and")
    if is_coordinated:
        prepositions = [index for index in range(noun_start + 1, len(name) - 1) if name[index] in english.PREPOSITIONS]
        if prepositions:
            noun_start = prepositions[0] + 1
    clause = name[:noun_start]
    noun = " ".join(word for word in name[noun_start:] if word not in english.ARTICLES)
    tail_patterns = [text for text in _build_clause_patterns(clause, f"which {noun}", has_copula).tail if noun in text]
    if is_coordinated:
        tail_patterns = tail_patterns[:1]  # fronting `to which` would separate the coordinated prepositions
    head_patterns = _build_clause_patterns(clause, wh_phrase, has_copula).head
    return _Patterns(tail_patterns, [text.replace("<e>", f"the {noun} <e>") for text in head_patterns])


def _build_reduced_relative_patterns(name: Tokens, wh_phrase: str) -> _Patterns:
    """Handle a noun followed by a participle: `works written`, `award received`, `place founded`."""
    *noun_words, participle = name
    wh_adverb = _WH_ADVERBS.get(" ".join(noun_words), "where" if participle in english.LOCATIVE_VERBS else None)
    if wh_adverb:
        auxiliary = "has" if participle == "lived" else "was"
        phrase = " ".join(name) if noun_words[0] in ("first", "last") else participle
        tail_patterns = [f"{wh_adverb} {auxiliary} <e> {phrase}", f"<e> {auxiliary} {phrase} {wh_adverb}"]
        return _Patterns(tail_patterns, _build_subject_questions(f"{auxiliary} {phrase} in", wh_phrase))

    preposition = "in" if participle in ("featured", "included", "involved") else "by"
    phrase = " ".join((*name, preposition))
    copula, partitive = _get_number_agreement(any(map(english.is_plural, noun_words)))
    agent = _refine_wh_phrase(wh_phrase, is_person=participle in english.PERSON_AGENT_VERBS)
    head_patterns = [f"<e> is {partitive} the {phrase} {_to_object_case(agent)}"]
    if len(noun_words) == 1:
        head_patterns.insert(0, f"{agent} was <e> {participle} {preposition}")
    pronoun = _select_wh_pronoun(noun_words[-1], wh_phrase)
    return _Patterns([f"{pronoun} {copula} the {phrase} <e>", f"name the {phrase} <e>"], head_patterns)


def _build_event_patterns(name: Tokens, wh_phrase: str) -> _Patterns | None:
    """Handle a participle whose tails are dates: `founded`, `created at`, `born on`. Return None for other names."""
    (verb, *complement), _ = _strip_auxiliaries(name)
    if not english.is_participle(verb) or complement not in ([], ["at"], ["in"], ["on"]):
        return None
    _, lemma = english.analyze_verb(verb)
    if lemma in english.INTRANSITIVE_VERBS:
        inverted_clause = f"did <e> {lemma}"
        predicate = verb
    else:
        inverted_clause = f"was <e> {verb}"
        predicate = f"was {verb}"
    subject = _refine_wh_phrase(wh_phrase, is_person=verb in english.PERSON_SUBJECT_VERBS)
    tail_patterns = [f"when {inverted_clause}", f"<e> {predicate} when"]
    return _Patterns(tail_patterns, _build_subject_questions(f"{predicate} in", subject))


def _build_noun_patterns(name: Tokens, wh_phrase: str) -> _Patterns:
    """Handle a noun phrase: `capital`, `place of birth`, `starred actors`."""
    noun = " ".join(name)
    head_noun = name[name.index("of") - 1] if "of" in name else name[-1]
    is_plural = english.is_plural(head_noun)
    copula, partitive = _get_number_agreement(is_plural)
    pronoun = _select_wh_pronoun(head_noun, wh_phrase)
    possessive = "their" if wh_phrase == "who" else "its"
    tail_patterns = [
        f"{pronoun} {copula} the {noun} of <e>",
        f"{pronoun} {copula} <e> 's {noun}",
        f"name the {noun} of <e>",
        f"which {noun} does <e> have",
    ]
    head_patterns = [
        f"{wh_phrase} has <e> as {partitive} {possessive} {noun}",
        f"whose {noun} {'include' if is_plural else 'is'} <e>",
        f"<e> is {partitive} the {noun} of {_to_object_case(wh_phrase)}",
    ]
    return _Patterns(tail_patterns, head_patterns)


def _build_copular_patterns(name: Tokens, wh_phrase: str) -> _Patterns:
    """Handle a complement of `is`: `born in`, `directed by`, `part of`."""
    *words, preposition = name
    first_word = name[0]
    is_noun = preposition == "of" and bool(words) and not english.is_participle(first_word)
    if is_noun and first_word not in english.ARTICLES and first_word not in _NOUNS_WITHOUT_ARTICLE:
        article = "an" if first_word[0] in "aeio" else "a"
        words.insert(0, "among the" if english.is_plural(words[-1]) else article)
    complement = " ".join(words)

    has_person_agent = first_word in english.PERSON_AGENT_VERBS
    is_past = first_word in ("born", "buried", "educated") or (has_person_agent and first_word != "married")
    copula = "was" if is_past else "is"
    tail_phrase = _refine_wh_phrase(wh_phrase, is_person=has_person_agent and preposition in ("by", "to"))
    head_phrase = _refine_wh_phrase(wh_phrase, is_person=first_word in english.PERSON_SUBJECT_VERBS)
    tail_patterns = [
        f"{tail_phrase} {copula} <e> {complement} {preposition}",
        f"{preposition} {_to_object_case(tail_phrase)} {copula} <e> {complement}",
        f"<e> {copula} {complement} {preposition} {_to_object_case(tail_phrase)}",
    ]
    if first_word in english.LOCATIVE_VERBS and preposition in ("in", "at"):
        tail_patterns.insert(0, f"where {copula} <e> {complement}")
    return _Patterns(tail_patterns, _build_subject_questions(f"{copula} {complement} {preposition}", head_phrase))


def _build_verb_patterns(name: Tokens, inverted_clause: str | None, complement: Tokens, wh_phrase: str) -> _Patterns:
    """Handle an active verb: `borders`, `flows through`, or `died in`, whose `inverted_clause` is `did <e> die`."""
    phrase = " ".join(name)
    tail_patterns = []
    if inverted_clause:
        if name[0] in english.LOCATIVE_VERBS and complement in (("in",), ("at",)):
            tail_patterns.append(f"where {inverted_clause}")
        tail_patterns.append(" ".join((wh_phrase, inverted_clause, *complement)))
    tail_patterns.append(f"<e> {phrase} {_to_object_case(wh_phrase)}")
    tail_patterns.append(f"name {_to_indefinite(wh_phrase)} that <e> {phrase}")
    is_person = name[0] in english.PERSON_SUBJECT_VERBS or name[0] in english.PERSON_AGENT_VERBS or name[0] == "wrote"
    return _Patterns(tail_patterns, _build_subject_questions(phrase, _refine_wh_phrase(wh_phrase, is_person)))


def _build_prepositional_patterns(name: Tokens, wh_phrase: str) -> _Patterns:
    """Handle a prepositional phrase: `in language`, `on river`."""
    preposition = name[0]
    noun = " ".join(name[1:])
    tail_patterns = [
        f"which {noun} is <e> {preposition}",
        f"{preposition} what {noun} is <e>",
        f"name the {noun} that <e> is {preposition}",
    ]
    return _Patterns(tail_patterns, _build_subject_questions(f"is {preposition} the {noun}", wh_phrase))


def _build_deictic_patterns(name: Tokens) -> _Patterns:
    """Handle Freebase names in which `this` or `here` refers to the head: `films in this genre`, `people born here`."""
    phrase = " ".join(name)
    topic_phrase = re.sub(r" here$", " in <e>", re.sub(r" this (.*)", r" the \1 <e>", phrase))
    question_phrase = re.sub(r" here$", " in which place", phrase.replace(" this ", " which "))
    is_plural = any(map(english.is_plural, name[:2]))
    copula, _ = _get_number_agreement(is_plural)
    head_pattern = f"<e> is {'among' if is_plural else ''} the {question_phrase}"
    return _Patterns([f"what {copula} the {topic_phrase}", f"name the {topic_phrase}"], [head_pattern])


def _build_subject_questions(predicate: str, wh_phrase: str) -> list[str]:
    """Return patterns that ask for the subject of `predicate`, whose object is the topic."""
    return [
        f"{wh_phrase} {predicate} <e>",
        f"name {_to_indefinite(wh_phrase)} that {predicate} <e>",
        f"{wh_phrase} is it that {predicate} <e>",
    ]


def _get_number_agreement(is_plural: bool) -> tuple[str, str]:
    """Return the copula and the partitive that agree with a noun."""
    return ("are", "one of") if is_plural else ("is", "")


def _refine_wh_phrase(wh_phrase: str, is_person: bool) -> str:
    """Replace the default `what` with `who` if the answer is a person."""
    return "who" if wh_phrase == "what" and is_person else wh_phrase


def _select_wh_pronoun(noun: str, wh_phrase: str) -> str:
    """Return `who` or `what` for a question that already has `noun`, and so needs no type."""
    return "who" if wh_phrase == "who" or noun.removesuffix("s") in english.PERSON_NOUNS else "what"


def _to_object_case(wh_phrase: str) -> str:
    return "whom" if wh_phrase == "who" else wh_phrase


def _to_indefinite(wh_phrase: str) -> str:
    """Return `something`, `someone`, or `one` and the type."""
    return {"what": "something", "who": "someone"}.get(wh_phrase) or wh_phrase.replace("which", "one", 1)
