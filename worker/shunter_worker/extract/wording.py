"""What the prose around a JSON value says about it. Only English is read; in other languages, place alone decides."""

import re

from shunter_worker.extract.scan import Candidate
from shunter_worker.extract.shape import Shape


def _words(*alternatives: str) -> re.Pattern[str]:
    """A pattern that finds any of the alternatives as whole words, in any case."""
    return re.compile(rf"\b(?:{'|'.join(alternatives)})(?!\w)", re.IGNORECASE)


# Before JSON that only illustrates.
_EXAMPLE = _words(
    r"for (?:example|instance)|an example|e\.g|such as|(?:something|looks?|looked) like",
    r"would (?:be|have|return|give|become)",
    r"draft|first (?:guess|attempt|try)|(?:example|sample|template)(?: \w+)?\W*$",
    r"(?<!in )(?<!in the )(?:the|this|expected|required) (?:format|form|shape)(?: is| was)?\W*$|^format\W*$",
)
# Before JSON from another time, or for another case.
_ASIDE = _words(
    r"previous(?:ly)?|earlier|old|original(?:ly)?|initial(?:ly)?|last (?:run|time|week)|used to",
    r"for reference|example|fixture|otherwise|^if|^once",
)
# Loose signs that the answer comes next.
_ANSWER = _words(
    r"answer|final|result|actual(?:ly)?|real|correct(?:ed|ion)?|revised|updated|again", r"mine|my \w+:|here\W+i?s"
)
# Sure signs of that, directly before the JSON.
_FINAL = _words(r"(?:(?:my|final|actual|real|corrected|revised) (?:answer|result|verdict|json)|correction)(?: is)?\W*$")
_STATED = _words(r"(?:answer|result)\W*:\W*$", r"(?:is|are)\W*$")
_PRESENTED = _words(r"here\W+i?s")
# Before JSON that the agent found somewhere.
_QUOTED = _words(r"(?:contain(?:s|ed|ing)|holds|says|said|reads|shows|showed)\W*$")
_GIVING_UP = _words(r"(?:I|we)(?:\Wm| am| are| was| were)? (?:can\W?not|can\Wt|could(?: not|n\Wt)|unable|not able)")
_REFERENCES = _words(r"sources?|refs?|references?|see|citations?")
# Before the body of an error that the agent passes on.
_ERROR = _words(r"^\W*(?:\w+ )?error\W*$", r"(?:error|status|code|http)\W*[45]\d\d[\w ]{0,25}\W*$")
# At the start of a sentence that takes back what came before.
_RETRACTION = re.compile(
    r"(?:\A|[.!\n])\W*(?:(?:wait|oops|hmm|actually|sorry)[,.!]|scratch that|correction|on (?:reflection|second)"
    r"|(?:that|this)(?: is|\Ws| was) (?:wrong|incorrect|not right))",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<!e\.g)[.!?]\s+|\n")
_FENCE = re.compile(r"(?:```|~~~)\w*")
_PLACEHOLDER = re.compile(r':\s*"(?:\.\.\.|…|<\w+[ |_][\w |-]{1,60}>|<(?:string|text|reason)>)"')
_PROSE_BRACKETS = re.compile(r"\[[\s\d,]{0,12}\]")  # a citation, a check box or an empty list


def _last_sentence(prose: str) -> str:
    return _SENTENCE_END.split(_FENCE.sub("", prose).rstrip(" \t\r\n`*"))[-1]


def _prose_after(candidate: Candidate) -> str:
    return re.split(r'[{\["]', candidate.trail)[0]


def is_final(candidate: Candidate) -> bool:
    """The reply calls it its final or corrected answer."""
    return bool(_FINAL.search(_last_sentence(candidate.lead)))


def is_labelled(candidate: Candidate) -> bool:
    """A label with a colon introduces it, and it ends its line."""
    sentence = _last_sentence(candidate.lead)
    return candidate.ends_line and sentence.endswith(":") and not _REFERENCES.search(sentence)


def is_aside(candidate: Candidate) -> bool:
    """It gives way to any other attempt at the answer."""
    sentence = _last_sentence(candidate.lead)
    has_cue = _EXAMPLE.search(sentence) or _ASIDE.search(sentence) or _PLACEHOLDER.search(candidate.source)
    return bool(has_cue) and not _FINAL.search(sentence)


def is_announced(candidate: Candidate) -> bool:
    """It replaces the attempts before it."""
    return bool(_ANSWER.search(candidate.lead) or _RETRACTION.search(candidate.lead)) and not is_aside(candidate)


def is_taken_back(candidate: Candidate) -> bool:
    """The prose after it says that it was wrong."""
    return bool(_RETRACTION.search(_prose_after(candidate)))


def ends_in_announcement(text: str) -> bool:
    """The reply stops just where it was about to give its answer."""
    return text.endswith(":") and bool(_ANSWER.search(_last_sentence(text[-200:])))


def is_mention(candidate: Candidate, shape: Shape) -> bool:
    """JSON that the reply talks about. It is no answer, even if there is no other."""
    sentence = _last_sentence(candidate.lead)
    opens_the_reply = not candidate.lead and candidate.ends_line
    if opens_the_reply or _FINAL.search(sentence):
        return False
    if _is_example(candidate, sentence) or _is_provider_error(candidate, sentence):
        return True
    if candidate.stands_alone:
        return False
    if _is_quotation(candidate, sentence):
        return True
    if candidate.type == "object":  # a pair of braces in a sentence, where the schema wants properties
        return bool(shape.keys) and candidate.value == {} and not _ANSWER.search(sentence)
    if candidate.type == "array":
        stated = is_labelled(candidate) or (candidate.ends_line and _STATED.search(sentence))
        return bool(_PROSE_BRACKETS.fullmatch(candidate.source)) and not stated
    return not _ANSWER.search(sentence)


def _is_example(candidate: Candidate, sentence: str) -> bool:
    has_cue = bool(_EXAMPLE.search(sentence))
    if _PLACEHOLDER.search(candidate.source):
        return has_cue or not candidate.ends_line
    ends_the_reply = candidate.stands_alone and not candidate.trail.strip(" \r\n`~")
    return has_cue and not ends_the_reply and not _PRESENTED.search(sentence)


def _is_quotation(candidate: Candidate, sentence: str) -> bool:
    """Within a sentence that reports what something holds, or of a reply that says the task was not done."""
    has_cue = (
        _QUOTED.search(sentence) or _GIVING_UP.search(candidate.lead) or _GIVING_UP.search(_prose_after(candidate))
    )
    return bool(has_cue) and not _ANSWER.search(sentence) and not is_labelled(candidate)


def _is_provider_error(candidate: Candidate, sentence: str) -> bool:
    return bool(_ERROR.search(sentence)) and ('"error"' in candidate.source or '"message"' in candidate.source)
