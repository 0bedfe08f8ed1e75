"""What a column or an array holds, as far as its name tells.

A name is matched whole, word by word, so `step_height` and `time_to_collision` are features.
"""

import re
import unicodedata
from enum import Enum, auto


class Role(Enum):
    FEATURE = auto()
    ACTION = auto()
    MASK = auto()
    EPISODE = auto()  # numbers or names the episodes
    ENVIRONMENT = auto()  # tells parallel environments, or runs, apart
    START = auto()  # true on an episode's first step
    TERMINAL = auto()  # true where the task ended
    END = auto()  # true where the episode ended for another reason, or for any
    OUTCOME = auto()  # known only once the action is chosen
    CLOCK = auto()  # counts steps or time, which the agent may or may not have seen
    DOUBTFUL = auto()  # may be an outcome
    TEXT = auto()  # sentences, which no rule can read


FLAGS = (Role.START, Role.TERMINAL, Role.END)
MARKERS = (Role.EPISODE, Role.ENVIRONMENT, *FLAGS)

_ID = r"(ids?|idx|ix|index|indices|no|nr|num|number|name|uuid)"
_STATE = r"(obs|observations?|states?)"
_AMOUNT = (
    r"(total|tot|cum|cumulative|accumulated|sum|running|mean|avg|average|episode|episodic|ep|step"
    r"|env|raw|true|scaled|normali[sz]ed|clipped|shaped|discounted|immediate|instant|current|next"
    r"|final|received|earned|value|signal|to go|so far|per step|forward|ctrl|survive|t|\d++)"
)
_OF_EPISODE = r"(total|cum|cumulative|episode|episodic|ep|discounted|mc|final)"
_TICK = r"(steps?|t|ts|time|time ?steps?|time ?stamps?|date|date ?time|ticks?|frame|iter|iteration)"
_WHOSE = r"(global|total|env|episode|ep|sim|simulation|wall|clock|elapsed|current|unix|utc|num|n)"
_UNIT = rf"({_ID}|count|counter|s|ms|us|ns|sec|secs|seconds|utc|iso|elapsed|in episode)"
_EVENT = (
    r"(outcome|command|result|verdict|label|alarm|alert|fault|fail|failed|failure|incident|accident|crash"
    r"|crashed|collision|collided|violation|violated|penalty|penalties|succeeded|successful|win|won"
    r"|winner|lost|died|dead|fell|aborted|solved|reason|cause|warning)s?"
)
_OF_EVENT = r"(flag|code|type|kind|count|raised|occurred|triggered|level|status|active|\d+)"
_COMMAND = r"(cmd|commanded|executed|chosen|decision|teleop)"
# An agent may see its last reward, or where the next one lies.
_PAST = r"prev|previous|last|lag|past|since|available"
_SEEN = re.compile(
    rf"\b({_PAST}|until|dist|distance|near|nearest|x|y|z|dx|dy|pos|position|location|angle|bearing"
    r"|direction|visible|remaining|left|time to)\b"
)
# The first that matches a name's words gives its role.
_PATTERNS = [
    (Role.MASK, r"(infos? |obs |observations? )?action ?masks?( \d+)?"),
    (Role.ACTION, r"(actions?|acts?)( \d+)?"),
    (Role.EPISODE, rf"(episodes?|ep|traj|trajectory|rollout)( ?{_ID})?"),
    (Role.EPISODE, rf"(eps|demo) ?{_ID}|(id|no|num|number|n|i) (of )?episode"),
    (Role.ENVIRONMENT, rf"env|trial|run|session|(env|environment|run|trial|game|session) ?{_ID}"),
    (Role.START, r"is ?first|(episode|ep) ?starts?|new episode|first step"),
    (Role.TERMINAL, r"(is |next )?(dones?|terminals?|terminateds?|terminations?)( flag)?"),
    (Role.END, r"(is |next |time ?limit )?(truncateds?|truncations?|time ?outs?)( flag)?"),
    (Role.END, r"is ?last|(episode|ep) (ends?|done|over|terminals?)|end of episode"),
    (Role.OUTCOME, rf"({_AMOUNT} ?)*(rewards?|rews?|rwd)( ?{_AMOUNT})*"),
    (Role.OUTCOME, rf"({_OF_EPISODE} )*returns?( to go| {_OF_EPISODE})?|rtg"),
    (Role.OUTCOME, r"(episode|ep) (len|lengths?|score)|(is |next )?success|info|infos( .+)?"),
    (Role.OUTCOME, r"(executed|next|applied|clipped) actions?( \d+)?|action (name|label)"),
    (Role.OUTCOME, r"(action )?(log ?p|log ?probs?|logits?|q ?val(ue)?s?|advantages?)( \d+)?"),
    (Role.OUTCOME, r"action (prob|probs|probability|dist inputs)( \d+)?|vf preds|value estimate"),
    (Role.OUTCOME, rf"(next|new|final|terminal) ?{_STATE}( .+)?"),
    (Role.OUTCOME, rf"{_STATE}( \d+)? (next|new|prime|after)( \d+)?"),
    (Role.CLOCK, rf"({_WHOSE} )*{_TICK}( {_UNIT})*|(row |task |sample )?(id|idx|index)|elapsed"),
    (Role.CLOCK, r"row (no|nr|num|number)"),
    (Role.OUTCOME, r"outcome|complementary info .+"),
    (
        Role.TEXT,
        r"language( .+)?|(task )?(instruction|description|prompt|note|remark|comment|message)s?",
    ),
]
# Names that only suggest an outcome, unless they also say that it was seen.
_DOUBTFUL = re.compile(
    rf"(.+ )?(rewards?|{_COMMAND})( .+)?|info .+|.+ actions?( \d+)?"
    rf"|(.+ )?{_EVENT}( {_OF_EVENT})?|.+ success"
    rf"|({_AMOUNT} )*(cost|score|profit|loss|regret)s?|(end|exit|run|episode|termination) status"
)
# These do so even of a position, as in `action_x`.
_FOLLOWS = re.compile(rf"(actions?|final|resulting|post|{_COMMAND}) (?!.*\b({_PAST})\b)")
_COMPILED = [(role, re.compile(pattern)) for role, pattern in _PATTERNS]


def column_key(name: str) -> str:
    """A header in one Unicode form, without letter case, spare spaces, or `savetxt`'s `# `."""
    return re.sub(r"^# (?!of )", "", " ".join(unicodedata.normalize("NFC", name).split()).lower())


def words_of(name: str) -> list[str]:
    """`nextState_2` as next, state, 2. `t+1` is the word next, and `t-1` the word prev."""
    spaced = column_key(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name))
    spaced = re.sub(r"\bt ?- ?\d+\b", " prev ", re.sub(r"\bt ?[+p] ?1\b", " next ", spaced))
    return re.findall(r"[^\W\d]+|\d+", re.sub(r"(?<=\w)'(?![a-z])", " prime ", spaced))


def role_of(name: str) -> Role:
    whole = " ".join(words_of(name))
    without_unit = " ".join(words_of(re.sub(r"\(.*?\)|\[\D*?\]", " ", name)))
    is_seen = _SEEN.search(whole)
    for words in [whole] if is_seen else dict.fromkeys((whole, without_unit)):
        for role, pattern in _COMPILED:
            if len(words) < 100 and pattern.fullmatch(words):
                return role
    if _FOLLOWS.match(whole):
        return Role.OUTCOME if name.lower().startswith("action.") else Role.DOUBTFUL
    if is_seen or names_a_state(name) or not _DOUBTFUL.fullmatch(without_unit[:100]):
        return Role.CLOCK if name.strip() == "#" else Role.FEATURE
    return Role.OUTCOME if re.fullmatch(r"\w+ rewards?", without_unit) else Role.DOUBTFUL


def names_a_state(name: str) -> bool:
    return re.fullmatch(rf"{_STATE}( .+)?", " ".join(words_of(name))) is not None


def names_a_goal(name: str) -> bool:
    return not {"goal", "target", "setpoint", "desired"}.isdisjoint(words_of(name))


def is_suspect(name: str) -> bool:
    """Whether a rule that reads this column may be reading what the agent never saw."""
    return role_of(name) not in (Role.FEATURE, Role.MASK)
