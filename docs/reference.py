"""Prints reference.md from the docstrings of the public names. `make export` runs it."""

import inspect
import re
from typing import Any

import deepmom as dm

HEAD = """\
# Reference

Every name of `import deepmom as dm`, as `help()` shows it. [The library](library.md) teaches them
in the order of use. `make export` writes this page from the docstrings.
"""


def show_call(name: str, thing: Any) -> str:
    """The call with its defaults. The types are in the list of parameters."""
    if thing is dm.InputError:
        return f"dm.{name}"
    signature = inspect.signature(thing)
    plain = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return f"dm.{name}{inspect.Signature(plain)}"


def show_section(title: str, text: str) -> str:
    """A section of a docstring: examples as code, and anything else as a list."""
    if title == "Examples":
        return f"```pycon\n{text}\n```"
    items = []
    for entry in re.split(r"\n(?=\S)", text):
        heading, _, meaning = entry.partition("\n")
        name, _, kind = heading.partition(" : ")
        label = f"`{name}` ({kind})" if kind else f"`{name}`"
        items.append(f"- {label}: {' '.join(meaning.split())}")
    return "\n".join([f"**{title}**\n", *items])


def show(name: str) -> str:
    thing = getattr(dm, name)
    summary, *parts = re.split(r"\n\n(\w+)\n-+\n", inspect.cleandoc(thing.__doc__))
    sections = map(show_section, parts[::2], parts[1::2], strict=True)
    return "\n\n".join([f"## {name}", f"`{show_call(name, thing)}`", summary, *sections])


if __name__ == "__main__":
    contents = ", ".join(f"[{name}](#{name.lower()})" for name in dm.__all__)
    print(HEAD, contents, sep="\n", end="\n\n")
    print(*map(show, dm.__all__), sep="\n\n")
