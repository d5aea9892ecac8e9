"""A command's `--help`, in its own words: typer would add Python types and ranges."""

from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperOption


class PlainCommand(TyperCommand):
    """Nothing is added to a flag's help, so the help itself must give any default."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        names = (f"{a.metavar}" if a.required else f"[{a.metavar}]" for a in self._arguments())
        return ["[OPTIONS]", *names]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        options = [each for each in self.get_params(ctx) if isinstance(each, TyperOption)]
        sections = {
            "Arguments": [(each.metavar, each.help) for each in self._arguments() if each.help],
            "Options": [(_spelling(each), each.help) for each in options],
        }
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def _arguments(self) -> list[TyperArgument]:
        return [each for each in self.params if isinstance(each, TyperArgument)]


def _spelling(option: TyperOption) -> str:
    return f"{', '.join(sorted(option.opts, key=len))} {option.metavar or ''}".rstrip()
