"""A method with its options, in a form that needs no torch."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from natlab.errors import UserError
from natlab.settings import checked
from natlab.stages.base import Incidental
from natlab.user_code import code_of

if TYPE_CHECKING:
    from natlab.methods.base import Method


@dataclass(frozen=True, kw_only=True)
class MethodChoice:
    name: Incidental[str]  # a built-in name, or a user's file
    identity: str  # that built-in name, or the hash of the file and its helpers
    revisions: dict[str, int] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # those that are not the usual
    usual: Incidental[dict[str, Any]] = field(default_factory=dict)

    def facts(self) -> dict[str, Any]:
        code = None if self.identity == self.name else self.identity
        facts = {"method": self.name, "code": code, "options": self.usual | self.options}
        return facts | ({"revisions": self.revisions} if self.revisions else {})

    def find(self) -> "tuple[type[Method], Any]":
        """The class, and its `Options`."""
        from natlab.methods import find_method

        method = find_method(self.name)
        if self.identity != self.name and self.identity != code_of(method.__module__).identity:
            raise UserError(f"{self.name} has changed since the run began. Run it again.")
        return method, checked(method.Options, self.options)
