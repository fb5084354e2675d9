"""A script that lets any team finish: it approves, agrees, and fills in whatever type is asked for."""

import json
import re

from moot.testing import call


def reply(request):
    instructions, heard = request.setup.instructions, "\n".join(turn.text for turn in request.last.chain())
    tools = {tool.name: tool.parameters.get("properties", {}) for tool in request.setup.tools}
    if "handoff" in tools and re.search("(Your name is|你是) triage", instructions) and "A1001" in heard:
        return call("handoff", to="refunds", text="A1001")
    if "refund" in tools and "A1001" in heard and request.last.role != "tool":
        return call("refund", order="A1001", **({"amount": 1} if "amount" in tools["refund"] else {}))
    if "edit_file" in tools and "invoice" in heard and request.last.role != "tool":
        fixes = {"price + quantity": "price * quantity", "> FREE_SHIPPING_FROM": ">= FREE_SHIPPING_FROM"}
        return [call("edit_file", path="invoice.py", old=old, new=new) for old, new in fixes.items()]
    if schema := request.setup.schema:
        if "at a blackboard" in instructions and "p1" in heard:
            return {"action": "endorse", "about": "p1"}
        if "topic" in schema.get("properties", {}) and re.search("A100[23]", heard):
            return {"topic": "delivery"}
        return json.dumps(example(schema, schema.get("$defs", {})))
    return f"A scripted reply to {request.last.digest}.\nDONE\nTERMINATE"


def example(schema, definitions, field=""):
    if "$ref" in schema:
        return example(definitions[schema["$ref"].rpartition("/")[2]], definitions, field)
    if "anyOf" in schema:
        return example(schema["anyOf"][0], definitions, field)
    if choices := schema.get("enum"):
        return "refund" if "refund" in choices else choices[0]
    if schema.get("type") == "object":
        fields = schema.get("properties", {})
        return {name: example(inner, definitions, name) for name, inner in fields.items() if name != "needs"}
    if schema.get("type") == "array":
        item = example(schema.get("items", {}), definitions)
        return [] if isinstance(item, dict) and "claims" in item else [item]  # nothing to reconcile
    text = "A1001" if field == "order" else "A scripted sentence on the battery market."
    return {"boolean": True, "integer": 1, "number": 1}.get(schema.get("type"), text)
