"""The same made-up history for both agents: half English and half Chinese, with a few rare words planted."""

import itertools
import random
from collections.abc import Iterator
from dataclasses import dataclass

TURNS_IN_A_SESSION = 25
#: A request, a reply that calls a tool, the result and an answer.
MESSAGES_IN_A_TURN = 4
QUERIES = 15
#: How many messages have each rare word, however long the history is.
OCCURRENCES = 5
VOCABULARY = 20_000


@dataclass(frozen=True)
class Turn:
    request: str
    path: str
    result: str
    answer: str


class Corpus:
    """Words follow Zipf's law. A rare Chinese word is made of common characters, which is the hard case."""

    def __init__(self) -> None:
        dice = random.Random(5)
        self.weights = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
        syllables = [first + second for first in "bdfgklmnprstv" for second in "aiou"]
        words = ("".join(dice.choices(syllables, k=dice.randint(1, 3))) + "k" for _ in range(10 * VOCABULARY))
        self.english = sorted(list(dict.fromkeys(words))[:VOCABULARY], key=len)
        # GB 2312's everyday characters. None both begins and ends words, so no rare word arises by chance.
        known = [
            bytes([row, cell]).decode("gb2312") for row in range(0xB0, 0xD7) for cell in range(0xA1, 0xFF)
        ]
        firsts, seconds = known[::2], known[1::2]
        self.chinese = [dice.choice(firsts) + dice.choice(seconds) for _ in range(VOCABULARY)]
        mixed = (one[0] + other[1] for one, other in itertools.pairwise(self.chinese))
        rare_chinese = list(itertools.islice((word for word in mixed if word not in self.chinese), QUERIES))
        self.queries = {
            "rare Chinese": rare_chinese,
            "rare English": [f"zy{word}" for word in self.english[-QUERIES:]],
            "common English": self.english[100 : 100 + QUERIES],
        }

    def sessions(self, messages: int) -> Iterator[list[Turn]]:
        dice, count = random.Random(26), messages // MESSAGES_IN_A_TURN
        rare = (self.queries["rare Chinese"] + self.queries["rare English"]) * OCCURRENCES
        planted = dict(zip(dice.sample(range(count), len(rare)), rare, strict=True))
        for first in range(0, count, TURNS_IN_A_SESSION):
            is_chinese = first // TURNS_IN_A_SESSION % 2 == 1
            numbers = range(first, min(first + TURNS_IN_A_SESSION, count))
            yield [self.turn(dice, is_chinese, planted.get(number, "")) for number in numbers]

    def turn(self, dice: random.Random, is_chinese: bool, rare: str) -> Turn:
        def text(words: int, chinese: bool) -> str:
            chosen = dice.choices(
                self.chinese if chinese else self.english, cum_weights=self.weights, k=words
            )
            if chinese:
                return "\uff0c".join("".join(chosen[at : at + 6]) for at in range(0, words, 6))
            return " ".join(chosen)

        space = " " if rare.isascii() else ""
        request = space.join([text(dice.randint(4, 20), is_chinese), rare, text(6, is_chinese)])
        path = text(3, False).replace(" ", "/") + ".txt"
        return Turn(request, path, text(dice.randint(15, 135), False), text(dice.randint(15, 90), is_chinese))


def fill(template: str, sample: Turn, turn: Turn) -> str:
    """Puts a turn's texts, which need no escaping, in the place of the sample's."""
    template = template.replace(sample.request, turn.request).replace(sample.path, turn.path)
    return template.replace(sample.result, turn.result).replace(sample.answer, turn.answer)
