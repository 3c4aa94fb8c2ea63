"""A figure as part of the page, where it takes the theme and can pick out a system."""

import io
import re
from xml.etree import ElementTree

import matplotlib
from markupsafe import Markup

from natlab.publish.canvas import INK, RULE, spelt
from natlab.publish.page import Plot
from natlab.publish.plots import OF_SYSTEM


def inline(plot: Plot, anchor: str) -> Markup:
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": anchor}):  # ids must differ between figures
        plot.figure.savefig(file, format="svg")
    root = ElementTree.fromstring(file.getvalue())
    root.remove(root.findall("{*}metadata")[0])
    for node in root.iter():
        node.tag = node.tag.rpartition("}")[2]
        node.attrib = {name.rpartition("}")[2]: value for name, value in node.attrib.items()}
        if node.tag == "g" and (name := node.attrib.pop("id", "")).startswith(OF_SYSTEM):
            node.set("data-system", system := name.removeprefix(OF_SYSTEM))
            for text in (t for t in node.findall("{*}text") if t.text == spelt(system)):
                text.text = system  # a browser has fonts for every script
        if style := node.get("style"):
            style = re.sub("font-family:[^;]*;", "", style)  # a long list; the page gives it once
            node.set("style", style.replace(INK, "var(--ink)").replace(RULE, "var(--rule)"))
    root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": plot.title}
    return Markup(ElementTree.tostring(root, encoding="unicode"))
