from __future__ import annotations

import datetime
import enum
import functools
import random
import unittest
from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired, TypedDict

from support import ECHO, Case, call, offered, results, steps

from talaria import Tool


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


@dataclass
class Line:
    item: Annotated[str, "Its name"]
    count: int = 1


class Place(TypedDict):
    town: str
    floor: NotRequired[int]


@dataclass
class Tree:
    below: list[Tree]


def ship(lines: list[Line], to: Place, day: datetime.date | None, speed: Speed = Speed.SLOW, tip: float = 0):
    """Ship an order.

    Args:
        lines: What to ship,
            one for each item.
        tip (float): In euros.

    Returns:
        The receipt.
    """
    return {"first": lines[0], "town": to["town"], "year": day and day.year, "speed": speed}


class Calls(Case):
    def test_hints_make_the_schema_and_the_values(self):
        good = {"lines": [{"item": "灯"}], "to": {"town": "Oslo"}}
        script = [
            call("ship", **good, day="2026-03-01", speed="fast"),
            call("ship", **good, speed="warp"),
            call("ship", **good),
            call("ship", **good | {"lines": []}),
        ]
        echo = self.agent(tools=[ship], toolsets=[]).ask(steps(*script, ECHO))
        self.assertEqual(list(offered(echo)), ["ship"])
        self.assertEqual(offered(echo)["ship"]["description"], "Ship an order.\n\nReturns:\n    The receipt.")
        schema = offered(echo)["ship"]["parameters"]
        lines = schema["properties"]["lines"]
        self.assertEqual(schema["required"], ["lines", "to"])
        self.assertEqual(lines["description"], "What to ship, one for each item.")
        self.assertEqual(lines["items"]["properties"]["item"], {"type": "string", "description": "Its name"})
        self.assertEqual(schema["properties"]["to"]["required"], ["town"])
        self.assertEqual(schema["properties"]["speed"], {"type": "string", "enum": ["slow", "fast"]})
        shipped, misfit, undated, raised = results(echo)
        self.assertEqual(
            shipped, {"first": {"item": "灯", "count": 1}, "town": "Oslo", "year": 2026, "speed": "fast"}
        )
        self.assertIn('`speed`: it must be one of ["slow", "fast"]', misfit["error"])
        self.assertIsNone(undated["year"])
        self.assertIn("IndexError", raised["error"])

    def test_a_long_result_is_cut_and_kept(self):
        agent = self.agent(tools=[Tool(lambda: "x" * 1_000_000, name="flood")])
        (result,) = results(agent.ask(steps(call("flood"), ECHO)))
        self.assertIn(str(self.home), result["truncated"])


class Schemas(unittest.TestCase):
    def test_each_style_of_docstring_describes_the_parameters(self):
        for docstring in [
            "Look.\n\nArgs:\n    town: Where to\n        look.",
            "Look.\n\n:param str town: Where to\n    look.",
            "Look.\n\nParameters\n----------\ntown : str\n    Where to\n    look.",
        ]:

            def look(town: str, secret: bytes): ...

            look.__doc__ = docstring
            declared = Tool(functools.partial(look, secret=b""))._declaration
            self.assertEqual((declared["name"], declared["description"]), ("look", "Look."))
            town = {"type": "string", "description": "Where to look."}
            self.assertEqual(declared["parameters"]["properties"], {"town": town})

    def test_only_the_hints_that_the_model_needs_must_resolve(self):
        def query(speed: Speed, link: Connection) -> Frame: ...  # noqa: F821

        class Asker:
            def __call__(self, speed: Speed) -> Frame: ...  # noqa: F821

        for function in [functools.partial(functools.cache(query), link=None), Asker(), Asker().__call__]:
            properties = Tool(function)._declaration["parameters"]["properties"]
            self.assertEqual(properties, {"speed": {"type": "string", "enum": ["slow", "fast"]}})
        self.assertRaisesRegex(TypeError, "Connection", Tool, query)

    def test_a_parameter_with_no_schema_is_named(self):
        def bare(thing): ...
        def either(thing: int | str): ...
        def mixed(thing: Literal[1, "a"]): ...
        def endless(thing: Tree): ...
        def placed(thing: int, /): ...

        for function in [bare, either, mixed, endless, placed]:
            self.assertRaisesRegex(
                TypeError, f"{function.__name__} cannot be a tool: `thing`", Tool, function
            )

    def test_any_arguments_are_read_or_refused_in_words(self):
        chance, tool = random.Random(10), Tool(ship)

        def value(depth):
            keys = ["item", "count", "town", "floor"]
            return chance.choice(
                [lambda: chance.choice([None, True, 1, 2.5, "fast", "2026-01-01", ""])]
                + [lambda: [value(depth - 1)], lambda: {chance.choice(keys): value(depth - 1)}] * bool(depth)
            )()

        for _ in range(2000):
            name = chance.choice(["lines", "to", "day", "speed", "tip"])
            try:
                bound = tool._bind({"lines": [], "to": {"town": "Oslo"}, name: value(2)}).keywords
            except ValueError as error:
                self.assertIn(f"`{name}`", str(error))
            else:
                self.assertTrue(all(type(line.item) is str for line in bound["lines"]))
                self.assertIs(type(bound["to"]["town"]), str)
