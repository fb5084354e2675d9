"""LangGraph with langchain-openai, and no checkpointer.

The graph is written flat, so it runs in waves. Wrapping each branch in a subgraph would avoid that.
"""

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph

from benchmarks.contestants import GRAPH, KEY, NAMES, PLAIN, SLOW, STREAMING, SYSTEM, TASK, TOOLING, TOOLS, URL


def model(name):
    return ChatOpenAI(model=name, base_url=URL, api_key=KEY)


def task():
    return {"messages": [HumanMessage(TASK)]}


def speaker(name, llm):
    system = SystemMessage(SYSTEM)

    async def node(state):
        reply = await llm.ainvoke([system, *state["messages"]])
        reply.name = name
        return {"messages": [reply]}

    return node


def chain(models):
    nodes = [(name, speaker(name, llm)) for name, llm in models.items()]
    return StateGraph(MessagesState).add_sequence(nodes).add_edge(START, nodes[0][0]).compile()


def ring(llm, turns):
    builder = StateGraph(MessagesState).add_edge(START, NAMES[0])
    for name, following in zip(NAMES, NAMES[1:] + NAMES[:1], strict=True):

        async def route(state, following=following):
            return END if len(state["messages"]) > turns else following

        builder.add_node(name, speaker(name, llm)).add_conditional_edges(name, route, [following, END])
    return builder.compile()


def startup():
    async def run():
        return (await chain({"alice": model(PLAIN)}).ainvoke(task()))["messages"][-1].content

    return run


def tools():
    from langgraph.prebuilt import ToolNode, tools_condition

    async def route(state):
        return tools_condition(state)

    builder = StateGraph(MessagesState).add_node("agent", speaker("alice", model(TOOLING).bind_tools(TOOLS)))
    builder.add_node("tools", ToolNode(TOOLS)).add_edge(START, "agent").add_edge("tools", "agent")
    app = builder.add_conditional_edges("agent", route, ["tools", END]).compile()
    return lambda: app.ainvoke(task(), {"recursion_limit": 40})


effects = tools  # it treats all tools alike


def chat():
    llm = model(PLAIN)
    return lambda turns: ring(llm, turns).ainvoke(task(), {"recursion_limit": turns + 5})


def teams():
    app = chain(dict.fromkeys(NAMES, model(SLOW)))
    return lambda: app.ainvoke(task())


def stream():
    app = chain({"alice": model(STREAMING)})

    async def run():
        return len([1 async for chunk, _ in app.astream(task(), stream_mode="messages") if chunk.content])

    return run


async def join(state):
    return {}


def graph():
    builder = StateGraph(MessagesState).add_node(join)
    for node, name in GRAPH.items():
        builder.add_node(node, speaker(node, model(name)))
    for edge in [(START, "A1"), (START, "B1"), ("A1", "A2"), ("B1", "B2"), (["A2", "B2"], "join")]:
        builder.add_edge(*edge)
    app = builder.compile()
    return lambda: app.ainvoke(task())
