"""The LangChain face of one of our tools."""

from typing import Annotated, Any, Self

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg, ToolException
from pydantic import BaseModel, PrivateAttr

from deskhand.core.errors import SetupError
from deskhand.core.messages import ToolCall
from deskhand.core.model import Offer
from deskhand.core.threads import run_sync
from deskhand.core.tool import Tool
from deskhand.integrations.langchain.lender import Lender

#: ToolNode fills in a parameter named `runtime`, with the graph's state and context.
_Runtime = Annotated[Any, InjectedToolArg]


class _Injected(BaseModel):
    runtime: _Runtime = None


class LentTool(BaseTool):
    _original: Tool = PrivateAttr()
    _lender: Lender = PrivateAttr()

    @classmethod
    def of(cls, offer: Offer, lender: Lender) -> Self:
        tool = offer.tool
        parameters = tool.schema["function"]["parameters"]
        if "runtime" in parameters["properties"]:
            raise SetupError(
                f"LangGraph reserves the argument `runtime`. Rename it in {tool.name}."
            )
        description = f"{tool.description}\n\n{offer.briefing.text}".strip()
        lent = cls(
            name=tool.name, description=description, args_schema=parameters, handle_tool_error=True
        )
        lent._original, lent._lender = tool, lender
        return lent

    @property
    def original(self) -> Tool:
        return self._original

    def get_input_schema(self, config: RunnableConfig | None = None) -> type[BaseModel]:
        """Where ToolNode looks for what to inject. Models are shown `args_schema`."""
        return _Injected

    def _to_args_and_kwargs(
        self, tool_input: str | dict[str, Any], tool_call_id: str | None
    ) -> tuple[tuple[str, ...], dict[str, Any]]:
        """Keeps the model's arguments apart from LangChain's own, such as `config`."""
        if isinstance(tool_input, str):
            tool_input = dict.fromkeys(list(self.args)[:1], tool_input)
        arguments = dict(tool_input)
        runtime = arguments.pop("runtime", None)
        return (), {"call": ToolCall(tool_call_id or "", self.name, arguments), "runtime": runtime}

    def _run(self, config: RunnableConfig, runtime: _Runtime = None, call: Any = None) -> Any:
        return run_sync(self._arun(config, runtime, call))

    async def _arun(
        self, config: RunnableConfig, runtime: _Runtime = None, call: Any = None
    ) -> Any:
        message = await self._lender.run(call, runtime, (config or {}).get("configurable", {}))
        if call.id:
            return message
        if message.status == "error":
            raise ToolException(message.content)
        return message.content
