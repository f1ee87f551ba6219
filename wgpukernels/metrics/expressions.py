"""Turning a user's WGSL expressions into functions that the library's kernels can call."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

from ..inputs.scalars import real_number
from ..runtime.device import Device
from ..runtime.shaders.bindings import Shader, assign_slots
from ..runtime.shaders.pipelines import Pipeline
from ..runtime.shaders.user_code import compiled, mistake, plain_code

_SLOW_FUNCTIONS = r"/|%|\b(pow|exp2?|log2?|sqrt|inverseSqrt|a?(sin|cos|tan)h?|atan2)\b"


class Expression(NamedTuple):
    text: str
    arguments: tuple[str, ...]  # the f32 values that it can name, beside the params


class Expressions:
    """Some expressions that share `params`, which are uniforms, so that a new value compiles nothing.

    The expression `name` becomes the function `{prefix}_{name}`. It takes its arguments, and then the result
    of `{prefix}_params()`. `prefix` must start with "custom".
    """

    def __init__(self, prefix: str, params: Mapping[str, float] | None, **expressions: Expression) -> None:
        self._prefix, self._expressions = prefix, expressions
        self.codes = {name: _checked(name, each.text) for name, each in expressions.items()}
        if not isinstance(params, Mapping | None):
            raise TypeError(f"params must be a dict of names and numbers, got {type(params).__name__}")
        given = params or {}
        taken = [*(name for each in expressions.values() for name in each.arguments), "params"]
        for name in given:
            if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII)) or name in taken:
                raise ValueError(f"params need WGSL names other than {', '.join(taken)}, got {name!r}")
        self.params = {name: real_number(f"params[{name!r}]", given[name]) for name in sorted(given)}

    def cost(self, name: str) -> int:
        """Estimate the time of an expression, in multiply-adds."""
        operations = re.findall(r"[-+*<>]|\b(?!abs)\w+\s*\(", self.codes[name])
        return max(len(operations) + 6 * len(re.findall(_SLOW_FUNCTIONS, self.codes[name])), 1)

    def function(self, name: str, arguments: tuple[str, ...], code: str) -> str:
        """Make a function of an expression, which starts on its second line so that errors can be traced."""
        typed = "".join(f"{each}: f32, " for each in arguments)
        values = "".join(f"let {each} = params.{each}; " for each in self.params)
        head = f"fn {self._prefix}_{name}({typed}params: {self._prefix}_Params) -> f32"
        return f"{head} {{ {values}return f32(\n{code}\n); }}\n"

    def source(self, uniform_prefix: str) -> str:
        """Give the functions for a kernel, whose own `params` has each of ours under a longer name."""
        values = ", ".join(f"params.{uniform_prefix}{name}" for name in self.params)
        kind = f"{self._prefix}_Params"
        return f"{self._definitions[0]}fn {self._prefix}_params() -> {kind} {{ return {kind}({values}); }}\n"

    @cached_property
    def _definitions(self) -> tuple[str, dict[str, int]]:
        """The WGSL functions, and the line on which each expression starts."""
        fields = "".join(f"{name}: f32, " for name in self.params) or "none: f32"
        source, starts = f"struct {self._prefix}_Params {{ {fields}}}\n", {}
        for name, each in self._expressions.items():
            starts[name] = source.count("\n") + 1
            source += self.function(name, each.arguments, self.codes[name])
        return source, starts

    @cached_property
    def _probe_shader(self) -> Shader:
        source = self._definitions[0] + "var<storage, read_write> custom_values: array<f32>;\n"
        source += "@compute @workgroup_size(1) fn main() {\n"
        for number, (name, each) in enumerate(self._expressions.items()):
            values = "".join(f"custom_values[{number + n}], " for n in range(len(each.arguments)))
            source += f"custom_values[{number}] = {self._prefix}_{name}({values}{self._prefix}_Params());\n"
        return assign_slots(source + "}\n")

    def probe(self, device: Device, owner: str) -> Pipeline:
        """Check the expressions by compiling them alone, where they cannot use the kernels' own names.

        The pipeline replaces word n of its buffer with expression n, of the words from there on.
        """

        def explain(line: int | None, message: str) -> ValueError:
            for name, start in self._definitions[1].items():
                # The compiler points at the line after an expression that ends too soon.
                text = self._expressions[name].text
                last = text.count("\n")
                if line is not None and start <= line <= start + last + 1:
                    return mistake(name, text, min(line - start, last), message)
            return ValueError(f"{owner} is not valid: {message}")

        return compiled(device, self._probe_shader, explain)


def _checked(name: str, text: str) -> str:
    code = plain_code(name, text)
    if not code.strip():
        raise ValueError(f"{name} is empty, and must be a WGSL expression")
    if found := re.search(r"[;{}@]|\b(custom_\w+|main)\b", code):
        line = code.count("\n", 0, found.start())
        raise mistake(name, text, line, f"it must be one WGSL expression, which cannot hold `{found[0]}`")
    return code
