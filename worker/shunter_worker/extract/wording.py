"""What the prose around a JSON value says about it. Only English is read; in other languages, place alone decides."""

import re

from shunter_worker.extract.scan import Candidate
from shunter_worker.extract.shape import Shape


def _words(*alternatives: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(alternatives)})(?!\w)", re.IGNORECASE)


_EXAMPLE = _words(
    r"for (?:example|instance)|an example|e\.g|such as|(?:something|looks?|looked) like",
    r"would (?:be|have|return|give|become)",
    r"draft|first (?:guess|attempt|try)|(?:example|sample|template)(?: \w+)?\W*$",
    r"(?<!in )(?<!in the )(?:the|this|expected|required) (?:format|form|shape)(?: is| was)?\W*$|^format\W*$",
)
_ASIDE = _words(
    r"previous(?:ly)?|earlier|old|original(?:ly)?|initial(?:ly)?|last (?:run|time|week)|used to",
    r"for reference|example|fixture|otherwise|^if|^once",
)
_ANSWER = _words(
    r"answer|final|result|actual(?:ly)?|real|correct(?:ed|ion)?|revised|updated|again", r"mine|my \w+:|here\W+i?s"
)
_FINAL = _words(r"(?:(?:my|final|actual|real|corrected|revised) (?:answer|result|verdict|json)|correction)(?: is)?\W*$")
_STATED = _words(r"(?:answer|result)\W*:\W*$", r"(?:is|are)\W*$")
_PRESENTED = _words(r"here\W+i?s")
_QUOTED = _words(r"(?:contain(?:s|ed|ing)|holds|says|said|reads|shows|showed)\W*$")
_GIVING_UP = _words(r"(?:I|we)(?:\Wm| am| are| was| were)? (?:can\W?not|can\Wt|could(?: not|n\Wt)|unable|not able)")
_REFERENCES = _words(r"sources?|refs?|references?|see|citations?")
_ERROR = _words(r"^\W*(?:\w+ )?error\W*$", r"(?:error|status|code|http)\W*[45]\d\d[\w ]{0,25}\W*$")
_RETRACTION = re.compile(
    r"(?:\A|[.!\n])\W*(?:(?:wait|oops|hmm|actually|sorry)[,.!]|scratch that|correction|on (?:reflection|second)"
    r"|(?:that|this)(?: is|\Ws| was) (?:wrong|incorrect|not right))",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<!e\.g)[.!?]\s+|\n")
_FENCE = re.compile(r"(?:```|~~~)\w*")
_PLACEHOLDER = re.compile(r':\s*"(?:\.\.\.|…|<\w+[ |_][\w |-]{1,60}>|<(?:string|text|reason)>)"')
_MARK = re.compile(r"\[[\s\d,]{0,12}\]")  # a citation, a check box or an empty list


def _last_sentence(prose: str) -> str:
    return _SENTENCE_END.split(_FENCE.sub("", prose).rstrip(" \t\r\n`*"))[-1]


def _prose_after(candidate: Candidate) -> str:
    return re.split(r'[{\["]', candidate.trail)[0]


def is_final(candidate: Candidate) -> bool:
    return bool(_FINAL.search(_last_sentence(candidate.lead)))


def is_labelled(candidate: Candidate) -> bool:
    said = _last_sentence(candidate.lead)
    return candidate.ends_line and said.endswith(":") and not _REFERENCES.search(said)


def is_aside(candidate: Candidate) -> bool:
    """It gives way to any other attempt at the answer."""
    said = _last_sentence(candidate.lead)
    cued = _EXAMPLE.search(said) or _ASIDE.search(said) or _PLACEHOLDER.search(candidate.source)
    return bool(cued) and not _FINAL.search(said)


def is_announced(candidate: Candidate) -> bool:
    """It replaces the attempts before it."""
    return bool(_ANSWER.search(candidate.lead) or _RETRACTION.search(candidate.lead)) and not is_aside(candidate)


def is_taken_back(candidate: Candidate) -> bool:
    return bool(_RETRACTION.search(_prose_after(candidate)))


def ends_in_announcement(text: str) -> bool:
    return text.endswith(":") and bool(_ANSWER.search(_last_sentence(text[-200:])))


def is_mention(candidate: Candidate, shape: Shape) -> bool:
    """JSON that the reply talks about. It is no answer, even if there is no other."""
    said = _last_sentence(candidate.lead)
    if (not candidate.lead and candidate.ends_line) or _FINAL.search(said):
        return False
    if _is_example(candidate, said) or _is_provider_error(candidate, said):
        return True
    if candidate.stands_alone:
        return False
    if _is_quotation(candidate, said):
        return True
    if candidate.type == "object":
        return bool(shape.keys) and candidate.value == {} and not _ANSWER.search(said)
    if candidate.type == "array":
        stated = is_labelled(candidate) or (candidate.ends_line and _STATED.search(said))
        return bool(_MARK.fullmatch(candidate.source)) and not stated
    return not _ANSWER.search(said)


def _is_example(candidate: Candidate, said: str) -> bool:
    cued = bool(_EXAMPLE.search(said))
    if _PLACEHOLDER.search(candidate.source):
        return cued or not candidate.ends_line
    last_word = candidate.stands_alone and not candidate.trail.strip(" \r\n`~")
    return cued and not last_word and not _PRESENTED.search(said)


def _is_quotation(candidate: Candidate, said: str) -> bool:
    """Within a sentence that reports what something holds, or of a reply that says the task was not done."""
    cued = _QUOTED.search(said) or _GIVING_UP.search(candidate.lead) or _GIVING_UP.search(_prose_after(candidate))
    return bool(cued) and not _ANSWER.search(said) and not is_labelled(candidate)


def _is_provider_error(candidate: Candidate, said: str) -> bool:
    return bool(_ERROR.search(said)) and ('"error"' in candidate.source or '"message"' in candidate.source)
