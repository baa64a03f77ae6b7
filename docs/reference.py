"""Prints reference.md, from the tables that faultcuda itself reads."""

from faultcuda._catalog import FAMILIES, FUNCTIONS, REDIRECTED, SHORT_NAMES, Effect, find_error
from faultcuda._options import OPTIONS
from faultcuda._sweep.errors import FAMILY_ERRORS


def table(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def code(words):
    return ", ".join(f"`{word}`" for word in words)


def resources(family):
    groups = {}
    for function in FUNCTIONS.values():
        if function.family == family:
            kind = function.acquires or function.releases
            groups.setdefault(kind.name.replace("_", " ") if kind else "none", []).append(function.name)
    return table(["Resource", "Functions"], [[kind, code(names)] for kind, names in groups.items()])


def having(effect):
    return code(name for name, function in FUNCTIONS.items() if effect in function.effects)


options = [
    [code([f"{each.flag}={each.metavar}" if each.metavar else each.flag]), each.help + " (repeatable)" * each.repeats]
    for each in OPTIONS
]
errors = [[code([each.name]), str(each.number), "yes" * each.sticky] for each in map(find_error, SHORT_NAMES)]
library_errors = [
    [each.title, ", ".join(f"`{name}` ({number})" for name, number in each.errors.short_names.items())]
    for each in REDIRECTED.values()
]
families = [f"### {each}\n\nA sweep tries {code(FAMILY_ERRORS[each])}.\n\n{resources(each)}" for each in FAMILIES[:-1]]
blank_line = "\n\n"

print(f"""\
# Reference

Every option, short error name and family of CUDA functions. `make docs` writes this page from the code.

## Options

Each option can be given in three ways. A flag overrides the setting.

| Where | Example |
| --- | --- |
| A flag of pytest | `pytest --faultcuda-max-trials=50` |
| A setting in pytest's configuration, with `_` for `-` | `faultcuda_max_trials = 50` |
| A flag of `faultcuda run` or `faultcuda sweep` | `faultcuda sweep --max-trials=50 -- ./app` |

{table(["Option", "Meaning"], options)}

## Errors

A [fault](faults.md#which-error) can give these errors by their short names, and any error by CUDA's name or number. A
sticky error also fails every later call that needs the context.

{table(["Short name", "Number", "Sticky"], errors)}

Each of [NVIDIA's libraries](libraries.md#specs) has its own.

{table(["Library", "Short names and numbers"], library_errors)}

## Functions

Each heading is a [family](faults.md#which-calls). Its table groups the functions by the resource that they acquire or
release. A function that is not listed has no family. It is still recorded, and can be failed by its name or by `any`.

{blank_line.join(families)}

### Calls that cannot fail

These read errors, versions or addresses. No sweep tries them, and a fault fails one only if it names that function.

{having(Effect.infallible)}

### The runtime's own queries

NVIDIA's runtime makes these driver calls [for itself](native.md#the-runtimes-own-calls) too.

{having(Effect.asked_by_runtime)}""")
