"""LangGraph in its best mode: DeltaChannel, SQLite checkpoints, synchronous durability."""

from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict

from langchain_openai import ChatOpenAI
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, StateGraph
from langgraph.graph.message import _messages_delta_reducer
from langgraph.prebuilt import ToolNode, tools_condition
from tools import MOST_STEPS, STATE, TASKS, read, shell


class State(TypedDict):
    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


model = ChatOpenAI(model="scripted", streaming=True).bind_tools([read, shell])
builder = StateGraph(State)
builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
builder.add_node("tools", ToolNode([read, shell]))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_edge("tools", "model")


def run(task):
    config = {"configurable": {"thread_id": task}, "recursion_limit": 2 * MOST_STEPS}
    start = None if graph.get_state(config).next else {"messages": [("user", task)]}
    print(graph.invoke(start, config, durability="sync")["messages"][-1].content)


with SqliteSaver.from_conn_string(f"{STATE}/checkpoints.db") as saver:
    graph = builder.compile(checkpointer=saver)
    with ThreadPoolExecutor(len(TASKS)) as pool:
        list(pool.map(run, TASKS))
